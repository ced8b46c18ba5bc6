# Every option, laid over least.yaml.
image:
  pullSecrets: [{name: registry}]
region: eu-west
filesSecret: hooklane-files
serviceAccountName: unwrapper
settings:
  broker-ca-file: /etc/hooklane-files/ca.pem
  max-event-bytes: 2097152
  deny-cidr: [198.51.100.0/24]
  events-topic: [shop.events]
  events-start: latest
clickhouse:
  hosts: [ch-0.example, "ch-1.example:8443"]
  options: {cluster: main, tls: true}
api:
  settings:
    public-url: https://webhooks.example
    portal-name: Example & Co
    portal-color: "#0a7d5a"
  service:
    type: LoadBalancer
    annotations: {example.com/internal: "true"}
node:
  settings:
    repeat-events: 2000000
    log-format: text
  storage: {className: fast}
  autoscaling: {enabled: true, prometheus: "http://prometheus-operated.monitoring:9090", lag: 1000000}
  podAnnotations: {example.com/team: payments}
  podLabels: {example.com/tier: data}
proxy:
  enabled: true
  replicas: 3
  settings:
    egress-ip: [0.0.0.0=203.0.113.7]
    allow-port: [443]
  nodeSelector: {pool: egress}
  tolerations: [{key: egress, operator: Exists}]
networkPolicy:
  extraEgress:
    - to: [{ipBlock: {cidr: 10.9.0.4/32}}]
      ports: [{protocol: TCP, port: 4318}]
monitoring:
  operator: true
  dashboard: true
  labels: {release: prometheus}
