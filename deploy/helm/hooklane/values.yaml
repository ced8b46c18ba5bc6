# See docs/operations/deploying.md. The chart brings no brokers, PostgreSQL or ClickHouse.

image:
  # Required: where you pushed a build of deploy/Dockerfile.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a Secret with the keys master-key, admin-key and database, and for the proxy tier
# proxy-password, and for ClickHouse clickhouse-password. It may also hold archive, broker-password, history, jwt-secret,
# smtp, trace-endpoint, vault-token and, for proxies of your own, egress-proxy. Each role gets only those that it uses.
existingSecret: ""

# A Secret whose keys appear as files in /etc/hooklane-files, for settings such as broker-ca-file.
filesSecret: ""

# The service account of the API, the nodes and the recorders, for a role that unwraps the master key with KMS.
serviceAccountName: ""

# The config file of the API, the nodes and the recorders: any flag of docs/reference/cli.md but the secret ones.
# Each role's own settings are laid over it. The proxies take its log, CIDR and DNS settings.
settings:
  # Required.
  brokers: []
  partitions: 64
  replication-factor: 3
  log-format: json

# For several regions, install one release in each, with the same Secret, brokers and partitions. See docs/operations/regions.md.
region: ""

clusterDomain: cluster.local

# With hosts, the history is kept in ClickHouse, and the Secret's key history is not used.
clickhouse:
  # The replicas of one shard, as HOST or HOST:PORT of the HTTP interface.
  hosts: []
  database: hooklane
  user: hooklane
  # The options of the URL: cluster, tls, ca, cert, key and server_name.
  options: {}

api:
  replicas: 2
  settings: {}
  service:
    type: ClusterIP
    port: 8080
    annotations: {}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  # These five, here and in each role below, go into the pod as they are.
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

recorder:
  replicas: 1
  settings: {}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

node:
  # Not used with autoscaling.
  replicas: 3
  settings: {}
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  # The disk is only an index of the retries topic. Without a claim, a new pod reads all of its partitions again.
  storage:
    persistent: true
    size: 20Gi
    className: ""
  # Takes KEDA, metrics-server, and a Prometheus that labels the nodes' series with namespace and pod.
  autoscaling:
    enabled: false
    prometheus: ""
    minReplicas: 3
    maxReplicas: 16
    # Unread records for each node.
    lag: 10000
    # Of the CPU request. A fleet that keeps up has no lag, so this is what keeps it from shrinking.
    cpuPercent: 70

# With it, the nodes send only through these proxies.
proxy:
  enabled: false
  replicas: 2
  settings: {}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}

networkPolicy:
  enabled: true
  # Required: egress rules that let the nodes reach the brokers, at every address that those advertise.
  brokers: []
  dns:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
  # Further egress rules of the nodes and the proxies: for a trace collector, or the ranges in allow-cidr.
  extraEgress: []
  # Who may reach the ops port, which asks for no credentials.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Deliveries may go anywhere else. Add your cluster's ranges if they are not among these.
  closedIPv4:
    - 0.0.0.0/8
    - 10.0.0.0/8
    - 100.64.0.0/10
    - 127.0.0.0/8
    - 168.63.129.16/32
    - 169.254.0.0/16
    - 172.16.0.0/12
    - 192.0.0.0/24
    - 192.168.0.0/16
    - 198.18.0.0/15
    - 224.0.0.0/3
  # Within 2000::/3. The rest of IPv6 is always closed.
  closedIPv6:
    - 2001::/23
    - 2002::/16

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus Operator.
  operator: false
  # The dashboard, in a ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For the first two, if your Prometheus selects them by label.
  labels: {}
