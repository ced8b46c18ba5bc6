{{/* A role's config file. Takes (list $ ROLE). */}}
{{- define "hooklane.settings" -}}
{{- $values := (first .).Values -}}
{{- $role := last . -}}
{{- $settings := deepCopy $values.settings -}}
{{- if eq $role "proxy" -}}
  {{- $settings = pick $settings "log-level" "log-format" "allow-cidr" "deny-cidr" "dns-server" -}}
{{- else if $values.region -}}
  {{- $_ := set $settings "region" $values.region -}}
{{- end -}}
{{- range $key, $value := (get $values $role).settings -}}
  {{- $_ := set $settings $key $value -}}
{{- end -}}
{{- range $key, $value := $settings -}}
  {{- /* Hooklane takes a key in any case, with hyphens, underscores or neither. */ -}}
  {{- $plain := $key | lower | replace "-" "" | replace "_" "" -}}
  {{- $secret := has $plain (list "masterkey" "adminkey" "database" "brokerpassword" "jwtsecret" "proxyuser" "vaulttoken") -}}
  {{- $password := and (has $plain (list "history" "archive" "smtp" "egressproxy" "traceendpoint")) (contains "@" (toString $value)) -}}
  {{- if or $secret $password -}}
    {{- fail (printf "the setting %s would be readable in a ConfigMap: put it in existingSecret" $key) -}}
  {{- end -}}
  {{- if and (eq $plain "history") $values.clickhouse.hosts -}}
    {{- fail (printf "the setting %s and clickhouse.hosts both name a history: keep one" $key) -}}
  {{- end -}}
  {{- if has $plain (list "roles" "listen" "opslisten" "datadir") -}}
    {{- fail (printf "the setting %s is the chart's to set" $key) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}

{{/* A role's variables. Takes (list $ ROLE). */}}
{{- define "hooklane.env" -}}
{{- $root := first . -}}
{{- $role := last . -}}
{{- $secret := required "existingSecret must name a Secret with master-key, admin-key and database" $root.Values.existingSecret -}}
{{- $needs := dict "api" (list "master-key" "admin-key" "database") "recorder" (list "master-key" "database") "node" (list "master-key") "proxy" (list) -}}
{{- $takes := dict "api" (list "broker-password" "jwt-secret" "trace-endpoint" "vault-token") "recorder" (list "archive" "broker-password" "smtp" "vault-token") "node" (list "broker-password" "trace-endpoint" "vault-token") "proxy" (list) -}}
{{- if not $root.Values.proxy.enabled -}}
  {{- $_ := set $takes "node" (append $takes.node "egress-proxy") -}}
{{- end -}}
{{- $clickhouse := $root.Values.clickhouse -}}
{{- $hasHistory := has $role (list "api" "recorder") -}}
{{- if and $hasHistory (not $clickhouse.hosts) -}}
  {{- $_ := set $takes $role (append (get $takes $role) "history") -}}
{{- end -}}
# Near the limit, Go collects more often before the kernel kills it.
- name: GOMEMLIMIT
  valueFrom:
    resourceFieldRef: {resource: limits.memory, divisor: "1"}
{{- range concat (get $needs $role) (get $takes $role) }}
- name: HOOKLANE_{{ . | upper | replace "-" "_" }}
  valueFrom:
    secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}, optional: {{ has . (get $takes $role) }}}
{{- end }}
{{- if and $hasHistory $clickhouse.hosts }}
{{- $options := list }}
{{- range $name, $value := $clickhouse.options }}
{{- $options = append $options (printf "%s=%s" $name (urlquery $value)) }}
{{- end }}
- name: CLICKHOUSE_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ quote $secret }}, key: clickhouse-password}
- name: HOOKLANE_HISTORY
  value: {{ printf "clickhouse://%s:$(CLICKHOUSE_PASSWORD)@%s/%s?%s" (urlquery $clickhouse.user) (join "," $clickhouse.hosts) $clickhouse.database (join "&" $options) | quote }}
{{- end }}
{{- if and $root.Values.proxy.enabled (has $role (list "node" "proxy")) }}
- name: PROXY_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ quote $secret }}, key: proxy-password}
{{- if eq $role "proxy" }}
- name: HOOKLANE_PROXY_USER
  value: node:$(PROXY_PASSWORD)
{{- else }}
{{- /* Each by its own name: behind one address, a live proxy would answer for a dead one. */}}
{{- $name := printf "%s-proxy" (include "hooklane.name" $root) }}
{{- $urls := list }}
{{- range until (int $root.Values.proxy.replicas) }}
{{- $urls = append $urls (printf "http://node:$(PROXY_PASSWORD)@%s-%d.%s.%s.svc.%s:4750" $name . $name $root.Release.Namespace $root.Values.clusterDomain) }}
{{- end }}
- name: HOOKLANE_EGRESS_PROXY
  value: {{ join "," $urls | quote }}
{{- end }}
{{- end }}
{{- end }}
