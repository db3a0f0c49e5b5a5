# PostgreSQL, the migration and a worker:  docker compose up --build --detach
# With Superset and the dashboard:         docker compose --profile dashboard up --build --detach
# Passwords come from the environment or from .env. Put one with special characters in single
# quotes there.

name: dbcluster

x-owner: &owner
  PGHOST: postgres
  PGDATABASE: dbcluster
  PGUSER: dbcluster
  PGPASSWORD: &password ${DBCLUSTER_PASSWORD:?set it in .env to a password for dbcluster, the login that owns the database}

x-dbcluster: &dbcluster
  build: {context: ., target: dbcluster}
  environment: *owner
  init: true

x-superset: &superset
  profiles: [dashboard]
  build: {context: ., target: superset}
  init: true

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env to a password for postgres, the superuser}
      DBCLUSTER_PASSWORD: *password
    configs:
      - {source: owner, target: /docker-entrypoint-initdb.d/owner.sql}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 1gb
    restart: unless-stopped
    healthcheck:
      # Over TCP, as the server that runs owner.sql listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      start_period: 1m

  migrate:
    <<: *dbcluster
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *dbcluster
    command: [worker]
    restart: unless-stopped
    depends_on:
      migrate: {condition: service_completed_successfully}

  # Compose would demand a required variable even with the profile off, so the services below
  # check their own.
  reader:
    profiles: [dashboard]
    image: postgres:18
    user: postgres
    environment:
      <<: *owner
      DBCLUSTER_READER_PASSWORD: &reader-password ${DBCLUSTER_READER_PASSWORD:-}
    configs:
      - {source: reader, target: /reader.sql}
    command: [psql, --quiet, --set=ON_ERROR_STOP=1, --file=/reader.sql]
    depends_on:
      migrate: {condition: service_completed_successfully}

  superset:
    <<: *superset
    environment:
      SUPERSET_PASSWORD: &superset-password ${SUPERSET_PASSWORD:-}
      SUPERSET_SECRET_KEY: ${SUPERSET_SECRET_KEY:-}
    ports: ["127.0.0.1:${SUPERSET_PORT:-8088}:8088"]
    volumes: ["superset:/home/superset"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8088/health')"]
      interval: 5s
      start_period: 5m

  dashboard:
    <<: *superset
    environment:
      SUPERSET_PASSWORD: *superset-password
      DBCLUSTER_READER_PASSWORD: *reader-password
    command: [python, -m, dashboards.install, "http://superset:8088", "postgresql://superset@postgres/dbcluster"]
    depends_on:
      reader: {condition: service_completed_successfully}
      superset: {condition: service_healthy}

configs:
  owner: {file: docker/owner.sql}
  reader: {file: docker/reader.sql}

volumes:
  postgres:
  superset:
