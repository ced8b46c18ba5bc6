{{/* The selector and the pod of a role's workload. Takes (list $ ROLE). */}}
{{- define "hooklane.pod" -}}
{{- $root := first . -}}
{{- $role := last . -}}
{{- $values := $root.Values -}}
{{- $own := get $values $role -}}
selector:
  matchLabels:
    {{- include "hooklane.selector" . | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "hooklane.selector" . | nindent 6 }}
      {{- with $values.region }}
      hooklane/region: {{ quote . }}
      {{- end }}
      {{- with $own.podLabels }}{{ toYaml . | nindent 6 }}{{ end }}
    annotations:
      checksum/settings: {{ include "hooklane.settings" . | sha256sum | quote }}
      {{- with $own.podAnnotations }}{{ toYaml . | nindent 6 }}{{ end }}
  spec:
    # Services named hooklane-… would become variables, which Hooklane reads as flags.
    enableServiceLinks: false
    automountServiceAccountToken: false
    {{- if and $values.serviceAccountName (ne $role "proxy") }}
    serviceAccountName: {{ quote $values.serviceAccountName }}
    {{- end }}
    # Above the proxy's drain of 30 s. The others stop within seconds, unless the brokers are away.
    terminationGracePeriodSeconds: 60
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      fsGroup: 65532
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile: {type: RuntimeDefault}
    {{- with $values.image.pullSecrets }}
    imagePullSecrets: {{ toJson . }}
    {{- end }}
    {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" }}
    {{- with $value }}
    {{ $key }}: {{ toJson . }}
    {{- end }}
    {{- end }}
    topologySpreadConstraints:
      {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "hooklane.selector" (list $root $role) | nindent 12 }}
      {{- end }}
    containers:
      - name: hooklane
        image: "{{ required "image.repository must name your build of deploy/Dockerfile" $values.image.repository }}:{{ required "image.tag is required" $values.image.tag }}"
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args:
          {{- if eq $role "proxy" }}
          - proxy
          - --listen=:4750
          {{- else }}
          - serve
          - --roles={{ $role }}
          {{- end }}
          {{- if eq $role "api" }}
          - --listen=:8080
          {{- else if eq $role "node" }}
          - --data-dir=/var/lib/hooklane
          {{- end }}
          - --ops-listen=:8081
          - --config=/etc/hooklane/hooklane.yaml
        env:
          {{- include "hooklane.env" . | nindent 10 }}
        ports:
          - {name: ops, containerPort: 8081}
          {{- if eq $role "api" }}
          - {name: api, containerPort: 8080}
          {{- else if eq $role "proxy" }}
          - {name: proxy, containerPort: 4750}
          {{- end }}
        livenessProbe:
          httpGet: {path: /health, port: ops}
          timeoutSeconds: 5
          failureThreshold: 6
        {{- if eq $role "api" }}
        # /ready fails in every replica while the database is down, though events can still
        # be taken. So it gates only the start.
        startupProbe:
          httpGet: {path: /ready, port: ops}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 300
        readinessProbe:
          httpGet: {path: /health, port: ops}
          periodSeconds: 5
          timeoutSeconds: 5
        # Requests keep coming until the Service has dropped the pod.
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        {{- else }}
        readinessProbe:
          httpGet: {path: /ready, port: ops}
          {{- with get (dict "node" 15 "proxy" 45) $role }}
          # Paces an update: a handover ends, or the nodes find a new proxy, before the next pod stops.
          # A Parallel StatefulSet may ignore minReadySeconds (kubernetes/kubernetes#119234).
          initialDelaySeconds: {{ . }}
          {{- end }}
          periodSeconds: 5
          timeoutSeconds: 5
        {{- end }}
        resources: {{ toJson $own.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: settings, mountPath: /etc/hooklane, readOnly: true}
          {{- if $values.filesSecret }}
          - {name: files, mountPath: /etc/hooklane-files, readOnly: true}
          {{- end }}
          {{- if eq $role "node" }}
          - {name: data, mountPath: /var/lib/hooklane}
          {{- end }}
    volumes:
      - name: settings
        configMap: {name: {{ include "hooklane.name" $root }}-{{ $role }}}
      {{- with $values.filesSecret }}
      - name: files
        secret: {secretName: {{ quote . }}}
      {{- end }}
      {{- if and (eq $role "node") (not $values.node.storage.persistent) }}
      - name: data
        emptyDir: {}
      {{- end }}
{{- end }}
