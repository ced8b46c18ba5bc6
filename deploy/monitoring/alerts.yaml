# Rules for one installation, whose processes are scraped as the job "hooklane".
# Severity page means that events are held up or lost now; ticket can wait for the morning.
groups:
  - name: hooklane-budgets
    rules:
      - record: hooklane:api_errors:ratio_rate5m
        expr: sum(rate(hooklane_api_requests_total{class="5xx"}[5m])) / sum(rate(hooklane_api_requests_total[5m]))
      - record: hooklane:api_errors:ratio_rate30m
        expr: sum(rate(hooklane_api_requests_total{class="5xx"}[30m])) / sum(rate(hooklane_api_requests_total[30m]))
      - record: hooklane:api_errors:ratio_rate1h
        expr: sum(rate(hooklane_api_requests_total{class="5xx"}[1h])) / sum(rate(hooklane_api_requests_total[1h]))
      - record: hooklane:api_errors:ratio_rate2h
        expr: sum(rate(hooklane_api_requests_total{class="5xx"}[2h])) / sum(rate(hooklane_api_requests_total[2h]))
      - record: hooklane:api_errors:ratio_rate6h
        expr: sum(rate(hooklane_api_requests_total{class="5xx"}[6h])) / sum(rate(hooklane_api_requests_total[6h]))
      - record: hooklane:api_errors:ratio_rate1d
        expr: sum(rate(hooklane_api_requests_total{class="5xx"}[1d])) / sum(rate(hooklane_api_requests_total[1d]))
      - record: hooklane:api_errors:ratio_rate3d
        expr: sum(rate(hooklane_api_requests_total{class="5xx"}[3d])) / sum(rate(hooklane_api_requests_total[3d]))
      - record: hooklane:deliveries_missed:ratio_rate5m
        expr: sum(rate(hooklane_deliveries_ended_total{result!="delivered_within_day"}[5m])) / sum(rate(hooklane_deliveries_ended_total[5m]))
      - record: hooklane:deliveries_missed:ratio_rate30m
        expr: sum(rate(hooklane_deliveries_ended_total{result!="delivered_within_day"}[30m])) / sum(rate(hooklane_deliveries_ended_total[30m]))
      - record: hooklane:deliveries_missed:ratio_rate1h
        expr: sum(rate(hooklane_deliveries_ended_total{result!="delivered_within_day"}[1h])) / sum(rate(hooklane_deliveries_ended_total[1h]))
      - record: hooklane:deliveries_missed:ratio_rate2h
        expr: sum(rate(hooklane_deliveries_ended_total{result!="delivered_within_day"}[2h])) / sum(rate(hooklane_deliveries_ended_total[2h]))
      - record: hooklane:deliveries_missed:ratio_rate6h
        expr: sum(rate(hooklane_deliveries_ended_total{result!="delivered_within_day"}[6h])) / sum(rate(hooklane_deliveries_ended_total[6h]))
      - record: hooklane:deliveries_missed:ratio_rate1d
        expr: sum(rate(hooklane_deliveries_ended_total{result!="delivered_within_day"}[1d])) / sum(rate(hooklane_deliveries_ended_total[1d]))
      - record: hooklane:deliveries_missed:ratio_rate3d
        expr: sum(rate(hooklane_deliveries_ended_total{result!="delivered_within_day"}[3d])) / sum(rate(hooklane_deliveries_ended_total[3d]))

      # The long window shows that enough of the budget went, and the short one that it is still going.
      # Of 30 days' budget, the factors are 2% in an hour, 5% in 6 hours, and 10% in a day or in 3 days.
      - alert: HooklaneAPIBudgetFastBurn
        expr: |
          (hooklane:api_errors:ratio_rate1h > 14.4 * 0.001 and hooklane:api_errors:ratio_rate5m > 14.4 * 0.001)
          or
          (hooklane:api_errors:ratio_rate6h > 6 * 0.001 and hooklane:api_errors:ratio_rate30m > 6 * 0.001)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: The API's 5xx answers would use up 30 days' budget within 5 days.
          runbook: docs/operations/runbook.md#hooklaneapibudgetfastburn
          dashboard: /d/hooklane?viewPanel=6

      - alert: HooklaneAPIBudgetSlowBurn
        expr: |
          (hooklane:api_errors:ratio_rate1d > 3 * 0.001 and hooklane:api_errors:ratio_rate2h > 3 * 0.001)
          or
          (hooklane:api_errors:ratio_rate3d > 1 * 0.001 and hooklane:api_errors:ratio_rate6h > 1 * 0.001)
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: The API is on course to miss 99.9% availability.
          runbook: docs/operations/runbook.md#hooklaneapibudgetslowburn
          dashboard: /d/hooklane?viewPanel=6

      - alert: HooklaneDeliveryBudgetFastBurn
        expr: |
          (hooklane:deliveries_missed:ratio_rate1h > 14.4 * 0.005 and hooklane:deliveries_missed:ratio_rate5m > 14.4 * 0.005)
          or
          (hooklane:deliveries_missed:ratio_rate6h > 6 * 0.005 and hooklane:deliveries_missed:ratio_rate30m > 6 * 0.005)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Late and failed deliveries would use up 30 days' budget within 5 days.
          runbook: docs/operations/runbook.md#hooklanedeliverybudgetfastburn
          dashboard: /d/hooklane?viewPanel=7

      - alert: HooklaneDeliveryBudgetSlowBurn
        expr: |
          (hooklane:deliveries_missed:ratio_rate1d > 3 * 0.005 and hooklane:deliveries_missed:ratio_rate2h > 3 * 0.005)
          or
          (hooklane:deliveries_missed:ratio_rate3d > 1 * 0.005 and hooklane:deliveries_missed:ratio_rate6h > 1 * 0.005)
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Deliveries are on course to miss 99.5% within a day.
          runbook: docs/operations/runbook.md#hooklanedeliverybudgetslowburn
          dashboard: /d/hooklane?viewPanel=7

  - name: hooklane
    rules:
      - alert: HooklaneProcessDown
        expr: up{job="hooklane"} == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          runbook: docs/operations/runbook.md#hooklaneprocessdown
          dashboard: /d/hooklane?viewPanel=8

      - alert: HooklaneNoAPI
        expr: absent(hooklane_api_events_accepted_total)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No process serves the API.
          runbook: docs/operations/runbook.md#hooklanenoapi
          dashboard: /d/hooklane?viewPanel=8

      - alert: HooklaneNoNode
        expr: absent(hooklane_owned_partitions > 0)
        for: 3m
        labels: {severity: page}
        annotations:
          summary: No node owns a partition, so nothing is sent.
          runbook: docs/operations/runbook.md#hooklanenonode
          dashboard: /d/hooklane?viewPanel=24

      - alert: HooklaneRegionDown
        expr: sum(hooklane_partitions_away) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A region has no node. Others send for it, and the tenants that are held to it wait.
          runbook: docs/operations/runbook.md#hooklaneregiondown
          dashboard: /d/hooklane?viewPanel=53

      - alert: HooklaneNoRecorder
        expr: absent(hooklane_recorder_outcomes_total)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: No recorder runs, so the history and notices stand still.
          runbook: docs/operations/runbook.md#hooklanenorecorder
          dashboard: /d/hooklane?viewPanel=8

      - alert: HooklaneNodesBehind
        expr: sum(hooklane_lag_records{stage=~"intake|dispatch"}) > 100 + 60 * sum(rate(hooklane_events_total[5m]))
        for: 10m
        labels: {severity: page}
        annotations:
          summary: The nodes are over a minute's work behind.
          runbook: docs/operations/runbook.md#hooklanenodesbehind
          dashboard: /d/hooklane?viewPanel=16

      # On a quiet topic the lag stays too small for the alerts beside this one.
      - alert: HooklaneTopicHeld
        expr: sum(hooklane_held_records) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A topic has waited five minutes for the schema registry.
          runbook: docs/operations/runbook.md#hooklanetopicheld
          dashboard: /d/hooklane?viewPanel=16

      - alert: HooklaneRecorderBehind
        expr: sum(hooklane_lag_records{stage=~"recorder|history"}) > 1000 + 300 * sum(rate(hooklane_history_records_total[5m]) or rate(hooklane_recorder_outcomes_total[5m]))
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The recorders are over five minutes' work behind.
          runbook: docs/operations/runbook.md#hooklanerecorderbehind
          dashboard: /d/hooklane?viewPanel=16

      - alert: HooklaneArchiveFailing
        expr: sum(increase(hooklane_archive_errors_total[10m])) > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: The history has not been archived for an hour. A day that expires meanwhile is lost.
          runbook: docs/operations/runbook.md#hooklanearchivefailing
          dashboard: /d/hooklane?viewPanel=37

      - alert: HooklaneFirstAttemptsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(hooklane_first_attempt_delay_seconds_bucket[5m]))) > 5
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The p99 from an event to its first attempt is {{ $value | humanizeDuration }}."
          runbook: docs/operations/runbook.md#hooklanefirstattemptsslow
          dashboard: /d/hooklane?viewPanel=11

      - alert: HooklaneOwnFaults
        expr: sum(rate(hooklane_attempts_total{result="our_fault"}[5m])) / sum(rate(hooklane_attempts_total[5m])) > 0.05
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts fail on our side."
          runbook: docs/operations/runbook.md#hooklaneownfaults
          dashboard: /d/hooklane?viewPanel=10

      - alert: HooklaneNetworkSuspect
        expr: hooklane_network_suspect == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Most endpoints of {{ $labels.instance }} began to fail together."
          runbook: docs/operations/runbook.md#hooklanenetworksuspect
          dashboard: /d/hooklane?viewPanel=26

      - alert: HooklaneNoEgressAddress
        expr: hooklane_egress_stranded == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has no published address to send from."
          runbook: docs/operations/runbook.md#hooklanenoegressaddress
          dashboard: /d/hooklane?viewPanel=26

      # The nodes go on reading, so a forgotten pause makes no lag.
      - alert: HooklaneSendingPaused
        expr: max(hooklane_sending_paused) == 1
        for: 1h
        labels: {severity: page}
        annotations:
          summary: All sending has been paused for an hour.
          runbook: docs/operations/runbook.md#hooklanesendingpaused
          dashboard: /d/hooklane?viewPanel=26

      - alert: HooklaneDiskFull
        expr: hooklane_disk_full == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} takes no new deliveries, because its disk is full."
          runbook: docs/operations/runbook.md#hooklanediskfull
          dashboard: /d/hooklane?viewPanel=26

      - alert: HooklaneTenantOverLimit
        expr: hooklane_tenants_over_limit > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "A tenant's events are refused, because it has too much waiting on {{ $labels.instance }}."
          runbook: docs/operations/runbook.md#hooklanetenantoverlimit
          dashboard: /d/hooklane?viewPanel=49

      - alert: HooklaneOpenFilesLow
        expr: process_open_fds{job="hooklane"} / process_max_fds{job="hooklane"} > 0.9
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its files open."
          runbook: docs/operations/runbook.md#hooklaneopenfileslow
          dashboard: /d/hooklane?viewPanel=41

      - alert: HooklaneCatchUpSlow
        expr: hooklane_retry_log_catch_up_offsets > 20000
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} is still reading the retries of partitions that it took over."
          runbook: docs/operations/runbook.md#hooklanecatchupslow
          dashboard: /d/hooklane?viewPanel=25

      - alert: HooklaneBrokersStalled
        expr: hooklane_stream_unacknowledged_bytes > 0 and rate(hooklane_stream_produced_records_total[2m]) == 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "The brokers acknowledge none of the writes of {{ $labels.instance }}."
          runbook: docs/operations/runbook.md#hooklanebrokersstalled
          dashboard: /d/hooklane?viewPanel=28

      # A process often finds a loss as it starts, so that the first scrape has it and no rise is seen.
      - alert: HooklaneRecordsLost
        expr: |
          increase(hooklane_stream_skipped_records_total[1h]) > 0 or (hooklane_stream_skipped_records_total > 0 unless hooklane_stream_skipped_records_total offset 1h)
          or
          increase(hooklane_stream_rewinds_total[1h]) > 0 or (hooklane_stream_rewinds_total > 0 unless hooklane_stream_rewinds_total offset 1h)
        labels: {severity: page}
        annotations:
          summary: "The brokers no longer have records that {{ $labels.instance }} needed."
          runbook: docs/operations/runbook.md#hooklanerecordslost
          dashboard: /d/hooklane?viewPanel=29

      - alert: HooklaneEventsUnusable
        expr: sum(increase(hooklane_events_total{result="unusable"}[30m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Events that could not be used went to the dead topic.
          runbook: docs/operations/runbook.md#hooklaneeventsunusable
          dashboard: /d/hooklane?viewPanel=13

      - alert: HooklaneConfigUnpublished
        expr: max(hooklane_config_unpublished_revisions) > 0 and sum(rate(hooklane_config_published_total[5m])) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Changes to endpoints do not reach the nodes.
          runbook: docs/operations/runbook.md#hooklaneconfigunpublished
          dashboard: /d/hooklane?viewPanel=36

      - alert: HooklaneProxyDown
        expr: min by (proxy) (hooklane_egress_proxy_up) == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Nodes get no answer from the proxy {{ $labels.proxy }}."
          runbook: docs/operations/runbook.md#hooklaneproxydown
          dashboard: /d/hooklane?viewPanel=43

      - alert: HooklaneProxyFull
        expr: hooklane_proxy_tunnels / hooklane_proxy_tunnels_limit > 0.8
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its tunnels in use."
          runbook: docs/operations/runbook.md#hooklaneproxyfull
          dashboard: /d/hooklane?viewPanel=44

      - alert: HooklaneRelayBehind
        expr: max(hooklane_relay_backlog_age_seconds) > 60
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A row has waited {{ $value | humanizeDuration }} in the outbox."
          runbook: docs/operations/runbook.md#hooklanerelaybehind
          dashboard: /d/hooklane?viewPanel=45

      - alert: HooklaneRelayRefusedRows
        expr: max(hooklane_relay_refused_rows) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The outbox holds rows that the relay refused.
          runbook: docs/operations/runbook.md#hooklanerelayrefusedrows
          dashboard: /d/hooklane?viewPanel=46
