# A whole cluster on one machine, to try and to develop against. See docs/operations/deploying.md.
#
#   ./make-env && docker compose up --build --detach
name: hooklane

x-settings: &settings
  HOOKLANE_BROKERS: redpanda:9092
  HOOKLANE_PARTITIONS: "16"
  HOOKLANE_OPS_LISTEN: ":8081"
  HOOKLANE_MASTER_KEY: ${HOOKLANE_MASTER_KEY:?run deploy/compose/make-env first}
  # For a receiver on your own network, set these in .env. Empty means unset.
  HOOKLANE_ALLOW_CIDR: ${HOOKLANE_ALLOW_CIDR:-}
  HOOKLANE_ALLOW_HTTP: ${HOOKLANE_ALLOW_HTTP:-}

x-database: &database
  HOOKLANE_DATABASE: postgres://hooklane:${POSTGRES_PASSWORD:?run deploy/compose/make-env first}@postgres:5432/hooklane?sslmode=disable

x-hooklane: &hooklane
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 1m
  ulimits:
    nofile: {soft: 65536, hard: 65536}
  depends_on:
    redpanda: {condition: service_healthy}
    postgres: {condition: service_healthy}

x-node: &node
  <<: *hooklane
  command: [serve, --roles=node]
  environment: *settings
  depends_on:
    redpanda: {condition: service_healthy}

services:
  api:
    <<: *hooklane
    command: [serve, --roles=api, "--listen=:8080", "--public-url=http://127.0.0.1:8080"]
    environment:
      <<: [*settings, *database]
      HOOKLANE_ADMIN_KEY: ${HOOKLANE_ADMIN_KEY:?run deploy/compose/make-env first}
    ports: ["127.0.0.1:8080:8080"]

  recorder:
    <<: *hooklane
    command: [serve, --roles=recorder]
    environment:
      <<: [*settings, *database]

  node-1:
    <<: *node
    hostname: node-1
    volumes: ["node-1:/var/lib/hooklane"]

  node-2:
    <<: *node
    hostname: node-2
    volumes: ["node-2:/var/lib/hooklane"]

  redpanda:
    image: redpandadata/redpanda:v26.1.14
    command:
      - redpanda
      - start
      - --mode=dev-container
      # That mode would skip fsync. It also turns write caching on, which Hooklane turns off for its topics.
      - --unsafe-bypass-fsync=false
      - --smp=1
      - --memory=1G
      - --kafka-addr=internal://0.0.0.0:9092,external://0.0.0.0:19092
      - --advertise-kafka-addr=internal://redpanda:9092,external://127.0.0.1:19092
      - --set
      - redpanda.enable_metrics_reporter=false
    restart: unless-stopped
    ports: ["127.0.0.1:19092:19092"]
    volumes: ["redpanda:/var/lib/redpanda/data"]
    healthcheck:
      test: [CMD-SHELL, "rpk cluster health | grep -Eq 'Healthy: +true'"]
      interval: 5s
      start_period: 1m

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hooklane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/make-env first}
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the server that prepares a new volume answers only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hooklane]
      interval: 5s
      start_period: 1m

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      # The error budgets are of 30 days.
      - --storage.tsdb.retention.time=35d
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ../monitoring:/etc/monitoring:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.4.13
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/compose/make-env first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/monitoring/dashboard.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasources.yaml:/etc/grafana/provisioning/datasources/hooklane.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/hooklane.yaml:ro
      - ../monitoring:/etc/monitoring:ro
      - grafana:/var/lib/grafana

volumes:
  node-1:
  node-2:
  redpanda:
  postgres:
  prometheus:
  grafana:
