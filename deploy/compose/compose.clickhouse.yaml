# Keeps the history in ClickHouse. See docs/operations/deploying.md.
#
#   docker compose --file compose.yaml --file compose.clickhouse.yaml up --build --detach

x-history: &history
  environment:
    HOOKLANE_HISTORY: clickhouse://hooklane:${CLICKHOUSE_PASSWORD:?add CLICKHOUSE_PASSWORD to .env, from openssl rand -hex 24}@clickhouse:8123/hooklane
  depends_on:
    clickhouse: {condition: service_healthy}

services:
  api: *history
  recorder: *history

  clickhouse:
    image: clickhouse/clickhouse-server:26.3
    environment:
      CLICKHOUSE_USER: hooklane
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?add CLICKHOUSE_PASSWORD to .env, from openssl rand -hex 24}
    restart: unless-stopped
    ulimits:
      nofile: {soft: 262144, hard: 262144}
    volumes:
      - ./clickhouse-server.yaml:/etc/clickhouse-server/config.d/hooklane.yaml:ro
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 5s
      start_period: 1m

volumes:
  clickhouse:
