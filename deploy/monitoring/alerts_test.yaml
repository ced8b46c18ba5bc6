# promtool test rules deploy/monitoring/alerts_test.yaml
# Older promtools have no default interval. A name starts with the alert that it tests.
rule_files: [alerts.yaml]
tests:
  - name: HooklaneAPIBudgetFastBurn, a fast burn fires
    interval: 1m
    input_series:
      - {series: 'hooklane_api_requests_total{class="2xx"}', values: 0+10000x600}
      - {series: 'hooklane_api_requests_total{class="5xx"}', values: 0+200x600}
    promql_expr_test:
      - {eval_time: 1h, expr: 'count(ALERTS{alertname="HooklaneAPIBudgetFastBurn",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneAPIBudgetFastBurn, a slower one does not
    interval: 1m
    input_series:
      - {series: 'hooklane_api_requests_total{class="2xx"}', values: 0+10000x600}
      - {series: 'hooklane_api_requests_total{class="5xx"}', values: 0+50x600}
    alert_rule_test:
      - {eval_time: 1h, alertname: HooklaneAPIBudgetFastBurn, exp_alerts: []}
  - name: HooklaneAPIBudgetFastBurn, nor does one that has ended
    interval: 1m
    input_series:
      - {series: 'hooklane_api_requests_total{class="2xx"}', values: 0+10000x600}
      - {series: 'hooklane_api_requests_total{class="5xx"}', values: 0+200x60 12000x60}
    alert_rule_test:
      - {eval_time: 100m, alertname: HooklaneAPIBudgetFastBurn, exp_alerts: []}
  - name: HooklaneAPIBudgetSlowBurn, a slow burn fires
    interval: 1m
    input_series:
      - {series: 'hooklane_api_requests_total{class="2xx"}', values: 0+10000x600}
      - {series: 'hooklane_api_requests_total{class="5xx"}', values: 0+15x600}
    promql_expr_test:
      - {eval_time: 2h, expr: 'count(ALERTS{alertname="HooklaneAPIBudgetSlowBurn",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneAPIBudgetSlowBurn, errors within the budget do not
    interval: 1m
    input_series:
      - {series: 'hooklane_api_requests_total{class="2xx"}', values: 0+10000x600}
      - {series: 'hooklane_api_requests_total{class="5xx"}', values: 0+8x600}
    alert_rule_test:
      - {eval_time: 2h, alertname: HooklaneAPIBudgetSlowBurn, exp_alerts: []}
  - name: HooklaneDeliveryBudgetFastBurn, a fast burn fires
    interval: 1m
    input_series:
      - {series: 'hooklane_deliveries_ended_total{result="delivered_within_day"}', values: 0+10000x600}
      - {series: 'hooklane_deliveries_ended_total{result="failed"}', values: 0+1000x600}
    promql_expr_test:
      - {eval_time: 1h, expr: 'count(ALERTS{alertname="HooklaneDeliveryBudgetFastBurn",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneDeliveryBudgetFastBurn, a slower one does not
    interval: 1m
    input_series:
      - {series: 'hooklane_deliveries_ended_total{result="delivered_within_day"}', values: 0+10000x600}
      - {series: 'hooklane_deliveries_ended_total{result="failed"}', values: 0+250x600}
    alert_rule_test:
      - {eval_time: 1h, alertname: HooklaneDeliveryBudgetFastBurn, exp_alerts: []}
  - name: HooklaneDeliveryBudgetFastBurn, nor does one that has ended
    interval: 1m
    input_series:
      - {series: 'hooklane_deliveries_ended_total{result="delivered_within_day"}', values: 0+10000x600}
      - {series: 'hooklane_deliveries_ended_total{result="failed"}', values: 0+1000x60 60000x60}
    alert_rule_test:
      - {eval_time: 100m, alertname: HooklaneDeliveryBudgetFastBurn, exp_alerts: []}
  - name: HooklaneDeliveryBudgetSlowBurn, a slow burn fires
    interval: 1m
    input_series:
      - {series: 'hooklane_deliveries_ended_total{result="delivered_within_day"}', values: 0+10000x600}
      - {series: 'hooklane_deliveries_ended_total{result="failed"}', values: 0+75x600}
    promql_expr_test:
      - {eval_time: 2h, expr: 'count(ALERTS{alertname="HooklaneDeliveryBudgetSlowBurn",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneDeliveryBudgetSlowBurn, errors within the budget do not
    interval: 1m
    input_series:
      - {series: 'hooklane_deliveries_ended_total{result="delivered_within_day"}', values: 0+10000x600}
      - {series: 'hooklane_deliveries_ended_total{result="failed"}', values: 0+40x600}
    alert_rule_test:
      - {eval_time: 2h, alertname: HooklaneDeliveryBudgetSlowBurn, exp_alerts: []}
  - name: HooklaneDeliveryBudgetSlowBurn, late deliveries count too
    interval: 1m
    input_series:
      - {series: 'hooklane_deliveries_ended_total{result="delivered_within_day"}', values: 0+10000x600}
      - {series: 'hooklane_deliveries_ended_total{result="delivered_late"}', values: 0+75x600}
    promql_expr_test:
      - {eval_time: 2h, expr: 'count(ALERTS{alertname="HooklaneDeliveryBudgetSlowBurn",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneProcessDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="hooklane"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneProcessDown",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneProcessDown is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="hooklane"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneProcessDown, exp_alerts: []}
  - name: HooklaneProcessDown ignores a moment's trouble
    interval: 1m
    input_series:
      - {series: 'up{job="hooklane"}', values: 1x28 0 0}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneProcessDown, exp_alerts: []}
  - name: HooklaneNoAPI fires when the last one goes
    interval: 1m
    input_series:
      - {series: 'hooklane_api_events_accepted_total', values: 4x5 stale}
    promql_expr_test:
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="HooklaneNoAPI",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneNoAPI is quiet while one is left
    interval: 1m
    input_series:
      - {series: 'hooklane_api_events_accepted_total{instance="a"}', values: 4x5 stale}
      - {series: 'hooklane_api_events_accepted_total{instance="b"}', values: 4x90}
    alert_rule_test:
      - {eval_time: 15m, alertname: HooklaneNoAPI, exp_alerts: []}
  - name: HooklaneNoNode fires when the last one goes
    interval: 1m
    input_series:
      - {series: 'hooklane_owned_partitions', values: 4x5 stale}
    promql_expr_test:
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="HooklaneNoNode",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneNoNode is quiet while one is left
    interval: 1m
    input_series:
      - {series: 'hooklane_owned_partitions{instance="a"}', values: 4x5 stale}
      - {series: 'hooklane_owned_partitions{instance="b"}', values: 4x90}
    alert_rule_test:
      - {eval_time: 15m, alertname: HooklaneNoNode, exp_alerts: []}
  - name: HooklaneNoNode fires when nodes run but own nothing
    interval: 1m
    input_series:
      - {series: 'hooklane_owned_partitions', values: 0x90}
    promql_expr_test:
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="HooklaneNoNode",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRegionDown fires when partitions stay away
    interval: 1m
    input_series:
      - {series: 'hooklane_partitions_away', values: 0x5 4x10}
    promql_expr_test:
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="HooklaneRegionDown",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRegionDown is quiet when they soon return
    interval: 1m
    input_series:
      - {series: 'hooklane_partitions_away', values: 0x12 4x2 0x5}
    alert_rule_test:
      - {eval_time: 15m, alertname: HooklaneRegionDown, exp_alerts: []}
  - name: HooklaneNoRecorder fires when the last one goes
    interval: 1m
    input_series:
      - {series: 'hooklane_recorder_outcomes_total', values: 4x5 stale}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneNoRecorder",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneNoRecorder is quiet while one is left
    interval: 1m
    input_series:
      - {series: 'hooklane_recorder_outcomes_total{instance="a"}', values: 4x5 stale}
      - {series: 'hooklane_recorder_outcomes_total{instance="b"}', values: 4x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneNoRecorder, exp_alerts: []}
  - name: HooklaneNodesBehind fires
    interval: 1m
    input_series:
      - {series: 'hooklane_lag_records{stage="dispatch"}', values: 5000x90}
      - {series: 'hooklane_events_total', values: 0+600x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneNodesBehind",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneNodesBehind is quiet when the lag is seconds' worth
    interval: 1m
    input_series:
      - {series: 'hooklane_lag_records{stage="dispatch"}', values: 5000x90}
      - {series: 'hooklane_lag_records{stage="history"}', values: 50000x90}
      - {series: 'hooklane_events_total', values: 0+60000x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneNodesBehind, exp_alerts: []}
  - name: HooklaneTopicHeld fires
    interval: 1m
    input_series:
      - {series: 'hooklane_held_records{stage="intake"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="HooklaneTopicHeld",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneTopicHeld is quiet when a new schema is fetched
    interval: 1m
    input_series:
      - {series: 'hooklane_held_records{stage="intake"}', values: 0x8 40 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: HooklaneTopicHeld, exp_alerts: []}
  - name: HooklaneRecorderBehind fires
    interval: 1m
    input_series:
      - {series: 'hooklane_lag_records{stage="history"}', values: 50000x90}
      - {series: 'hooklane_history_records_total', values: 7x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneRecorderBehind",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRecorderBehind fires with no history
    interval: 1m
    input_series:
      - {series: 'hooklane_lag_records{stage="recorder"}', values: 50000x90}
      - {series: 'hooklane_recorder_outcomes_total', values: 7x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneRecorderBehind",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRecorderBehind is quiet when the lag is under a minute's worth
    interval: 1m
    input_series:
      - {series: 'hooklane_lag_records{stage="history"}', values: 50000x90}
      - {series: 'hooklane_history_records_total', values: 0+60000x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneRecorderBehind, exp_alerts: []}
  - name: HooklaneArchiveFailing fires
    interval: 1m
    input_series:
      - {series: 'hooklane_archive_errors_total', values: 0+1x120}
    promql_expr_test:
      - {eval_time: 90m, expr: 'count(ALERTS{alertname="HooklaneArchiveFailing",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneArchiveFailing is quiet after a short outage
    interval: 1m
    input_series:
      - {series: 'hooklane_archive_errors_total', values: 0+1x20 20x100}
    alert_rule_test:
      - {eval_time: 70m, alertname: HooklaneArchiveFailing, exp_alerts: []}
  - name: HooklaneFirstAttemptsSlow fires
    interval: 1m
    input_series:
      - {series: 'hooklane_first_attempt_delay_seconds_bucket{le="5"}', values: 0+95x90}
      - {series: 'hooklane_first_attempt_delay_seconds_bucket{le="30"}', values: 0+100x90}
      - {series: 'hooklane_first_attempt_delay_seconds_bucket{le="+Inf"}', values: 0+100x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneFirstAttemptsSlow",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneFirstAttemptsSlow is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_first_attempt_delay_seconds_bucket{le="5"}', values: 0+995x90}
      - {series: 'hooklane_first_attempt_delay_seconds_bucket{le="30"}', values: 0+1000x90}
      - {series: 'hooklane_first_attempt_delay_seconds_bucket{le="+Inf"}', values: 0+1000x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneFirstAttemptsSlow, exp_alerts: []}
  - name: HooklaneOwnFaults fires
    interval: 1m
    input_series:
      - {series: 'hooklane_attempts_total{result="our_fault"}', values: 0+10x90}
      - {series: 'hooklane_attempts_total{result="succeeded"}', values: 0+90x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneOwnFaults",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneOwnFaults is quiet when receivers fail
    interval: 1m
    input_series:
      - {series: 'hooklane_attempts_total{result="our_fault"}', values: 0+1x90}
      - {series: 'hooklane_attempts_total{result="failed"}', values: 0+50x90}
      - {series: 'hooklane_attempts_total{result="succeeded"}', values: 0+49x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneOwnFaults, exp_alerts: []}
  - name: HooklaneNetworkSuspect fires
    interval: 1m
    input_series:
      - {series: 'hooklane_network_suspect', values: 1x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneNetworkSuspect",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneNetworkSuspect is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_network_suspect', values: 0x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneNetworkSuspect, exp_alerts: []}
  - name: HooklaneNoEgressAddress fires
    interval: 1m
    input_series:
      - {series: 'hooklane_egress_stranded', values: 1x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneNoEgressAddress",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneNoEgressAddress is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_egress_stranded', values: 0x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneNoEgressAddress, exp_alerts: []}
  - name: HooklaneSendingPaused fires, but not for a short pause
    interval: 1m
    input_series:
      - {series: 'hooklane_sending_paused', values: 1x90}
    alert_rule_test:
      - {eval_time: 50m, alertname: HooklaneSendingPaused, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 70m, expr: 'count(ALERTS{alertname="HooklaneSendingPaused",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneSendingPaused is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_sending_paused', values: 0x90}
    alert_rule_test:
      - {eval_time: 70m, alertname: HooklaneSendingPaused, exp_alerts: []}
  - name: HooklaneDiskFull fires
    interval: 1m
    input_series:
      - {series: 'hooklane_disk_full', values: 1x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneDiskFull",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneDiskFull is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_disk_full', values: 0x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneDiskFull, exp_alerts: []}
  - name: HooklaneTenantOverLimit fires
    interval: 1m
    input_series:
      - {series: 'hooklane_tenants_over_limit', values: 1x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneTenantOverLimit",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneTenantOverLimit is quiet after a burst
    interval: 1m
    input_series:
      - {series: 'hooklane_tenants_over_limit', values: 0x20 1x5 0x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: HooklaneTenantOverLimit, exp_alerts: []}
  - name: HooklaneOpenFilesLow fires
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="hooklane"}', values: 950x90}
      - {series: 'process_max_fds{job="hooklane"}', values: 1000x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneOpenFilesLow",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneOpenFilesLow is quiet with a full pool of connections
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="hooklane"}', values: 800x90}
      - {series: 'process_max_fds{job="hooklane"}', values: 1000x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneOpenFilesLow, exp_alerts: []}
  - name: HooklaneCatchUpSlow fires
    interval: 1m
    input_series:
      - {series: 'hooklane_retry_log_catch_up_offsets', values: 500000x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneCatchUpSlow",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneCatchUpSlow is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_retry_log_catch_up_offsets', values: 300x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneCatchUpSlow, exp_alerts: []}
  - name: HooklaneCatchUpSlow ignores a moment's trouble
    interval: 1m
    input_series:
      - {series: 'hooklane_retry_log_catch_up_offsets', values: 300x28 500000 500000}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneCatchUpSlow, exp_alerts: []}
  - name: HooklaneBrokersStalled fires
    interval: 1m
    input_series:
      - {series: 'hooklane_stream_unacknowledged_bytes', values: 4096x90}
      - {series: 'hooklane_stream_produced_records_total', values: 9x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneBrokersStalled",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneBrokersStalled is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_stream_unacknowledged_bytes', values: 4096x90}
      - {series: 'hooklane_stream_produced_records_total', values: 0+9x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneBrokersStalled, exp_alerts: []}
  - name: HooklaneBrokersStalled is quiet with nothing to write
    interval: 1m
    input_series:
      - {series: 'hooklane_stream_unacknowledged_bytes', values: 0x90}
      - {series: 'hooklane_stream_produced_records_total', values: 9x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneBrokersStalled, exp_alerts: []}
  - name: HooklaneRecordsLost fires on a rise
    interval: 1m
    input_series:
      - {series: 'hooklane_stream_skipped_records_total', values: 0x70 12x20}
    promql_expr_test:
      - {eval_time: 80m, expr: 'count(ALERTS{alertname="HooklaneRecordsLost",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRecordsLost fires on a loss before the first scrape
    interval: 1m
    input_series:
      - {series: 'hooklane_stream_skipped_records_total', values: 12x90}
    promql_expr_test:
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="HooklaneRecordsLost",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRecordsLost fires on a rewind
    interval: 1m
    input_series:
      - {series: 'hooklane_stream_rewinds_total', values: 0x70 1x20}
    promql_expr_test:
      - {eval_time: 80m, expr: 'count(ALERTS{alertname="HooklaneRecordsLost",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRecordsLost is quiet an hour later
    interval: 1m
    input_series:
      - {series: 'hooklane_stream_skipped_records_total', values: 12x90}
      - {series: 'hooklane_stream_rewinds_total', values: 0x90}
    alert_rule_test:
      - {eval_time: 80m, alertname: HooklaneRecordsLost, exp_alerts: []}
  - name: HooklaneEventsUnusable fires
    interval: 1m
    input_series:
      - {series: 'hooklane_events_total{result="unusable"}', values: 0x20 1x20}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneEventsUnusable",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneEventsUnusable is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_events_total{result="unusable"}', values: 3x90}
      - {series: 'hooklane_events_total{result="routed"}', values: 0+9x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneEventsUnusable, exp_alerts: []}
  - name: HooklaneConfigUnpublished fires
    interval: 1m
    input_series:
      - {series: 'hooklane_config_unpublished_revisions', values: 2x90}
      - {series: 'hooklane_config_published_total', values: 5x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneConfigUnpublished",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneConfigUnpublished is quiet during an import
    interval: 1m
    input_series:
      - {series: 'hooklane_config_unpublished_revisions', values: 2x90}
      - {series: 'hooklane_config_published_total', values: 0+50x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneConfigUnpublished, exp_alerts: []}
  - name: HooklaneProxyDown fires
    interval: 1m
    input_series:
      - {series: 'hooklane_egress_proxy_up{proxy="a:4750"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneProxyDown",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneProxyDown is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_egress_proxy_up{proxy="a:4750"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneProxyDown, exp_alerts: []}
  - name: HooklaneProxyDown ignores a moment's trouble
    interval: 1m
    input_series:
      - {series: 'hooklane_egress_proxy_up{proxy="a:4750"}', values: 1x28 0 0}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneProxyDown, exp_alerts: []}
  - name: HooklaneProxyFull fires
    interval: 1m
    input_series:
      - {series: 'hooklane_proxy_tunnels', values: 90x90}
      - {series: 'hooklane_proxy_tunnels_limit', values: 100x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneProxyFull",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneProxyFull is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_proxy_tunnels', values: 50x90}
      - {series: 'hooklane_proxy_tunnels_limit', values: 100x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneProxyFull, exp_alerts: []}
  - name: HooklaneRelayBehind fires
    interval: 1m
    input_series:
      - {series: 'hooklane_relay_backlog_age_seconds', values: 300x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneRelayBehind",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRelayBehind is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_relay_backlog_age_seconds', values: 2x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneRelayBehind, exp_alerts: []}
  - name: HooklaneRelayBehind ignores a moment's trouble
    interval: 1m
    input_series:
      - {series: 'hooklane_relay_backlog_age_seconds', values: 2x28 300 300}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneRelayBehind, exp_alerts: []}
  - name: HooklaneRelayRefusedRows fires
    interval: 1m
    input_series:
      - {series: 'hooklane_relay_refused_rows', values: 1x90}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="HooklaneRelayRefusedRows",alertstate="firing"})', exp_samples: [{value: 1}]}
  - name: HooklaneRelayRefusedRows is quiet
    interval: 1m
    input_series:
      - {series: 'hooklane_relay_refused_rows', values: 0x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: HooklaneRelayRefusedRows, exp_alerts: []}
