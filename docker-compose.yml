# Temporal on PostgreSQL, its Web UI, and workers for examples/triage.ts. See docs/cli.md.
#   OPENAI_API_KEY=... docker compose up --scale worker=3
name: restage

services:
  postgres:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that initialises a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 2s
      retries: 60

  schema:
    image: &admin-tools temporalio/admin-tools:1.31.0
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      SQL_PASSWORD: *password
    volumes:
      - ./docker/create-schema.sh:/create-schema.sh:ro
    entrypoint: [/bin/sh, /create-schema.sh]

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      schema:
        condition: service_completed_successfully
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: config/dynamicconfig/restage.yaml
    volumes:
      - ./docker/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/restage.yaml:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60

  namespace:
    image: *admin-tools
    depends_on:
      temporal:
        condition: service_healthy
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes:
      - ./docker/create-namespace.sh:/create-namespace.sh:ro
    entrypoint: [/bin/sh, /create-namespace.sh]

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal:
        condition: service_healthy
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8080/"]
      interval: 10s

  # It has no container name and publishes no port, so that it can be scaled.
  worker:
    build:
      context: .
      dockerfile: docker/Dockerfile
    command: [worker, examples/triage.ts, --metrics, "0.0.0.0:9464"]
    init: true
    restart: unless-stopped
    # Time to save response ids and hand calls over before Docker sends SIGKILL.
    stop_grace_period: 60s
    depends_on:
      namespace:
        condition: service_completed_successfully
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/metrics').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 10s
      start_period: 15s

volumes:
  postgres:
