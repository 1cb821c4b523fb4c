# Copy .env.example to .env, fill in its two secrets, and run `docker compose up -d`.
# docs/deployment.md covers the profiles `ollama` and `replicas`, and docs/citus.md `citus`.
name: memhold

x-service: &service
  restart: unless-stopped
  logging:
    driver: local # rotated, unlike the default

x-environment: &environment
  DATABASE_URL: postgresql://memhold:${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}@${MEMHOLD_DATABASE_HOST:-db}/memhold
  MEMORY_MASTER_KEY: ${MEMORY_MASTER_KEY:?set it in .env, as .env.example shows}
  OLLAMA_URL: ${OLLAMA_URL:-http://ollama:11434}

x-dependencies: &dependencies
  db:
    condition: service_healthy
  ollama-pull:
    condition: service_completed_successfully
    required: false
  distribute:
    condition: service_completed_successfully
    required: false

x-memhold: &memhold
  <<: *service
  build:
    context: .
    args: [MEMHOLD_COMMIT, MEMHOLD_BUILD_DATE]
  env_file:
    - path: .env
      required: false
  volumes:
    - data:/data
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s

x-citus: &citus
  <<: *service
  profiles: [citus]
  build:
    dockerfile_inline: |
      FROM citusdata/citus:14.0.0
      RUN apt-get update && apt-get install --yes postgresql-18-pgvector
  command:
    - postgres
    - --jit=off
    - --max_connections=300
    - --max_locks_per_transaction=256
    - --shared_buffers=512MB
    - --work_mem=16MB
    - --random_page_cost=1.1
    - --wal_level=logical # for moving a shard under writes
    - --log_min_messages=log
    - --log_min_error_statement=panic
    - --log_error_verbosity=terse
  environment:
    POSTGRES_USER: memhold
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}
    PGPASSWORD: ${POSTGRES_PASSWORD} # with which a node logs in to the others
  shm_size: 512mb
  stop_grace_period: 60s
  healthcheck:
    test: [CMD, pg_isready, --host=127.0.0.1, --username=memhold]
    interval: 3s
    start_period: 2m

services:
  memhold:
    <<: *memhold
    deploy:
      replicas: ${MEMHOLD_SINGLE_SERVER:-1}
    environment:
      <<: *environment
      PUBLIC_BASE_URL: ${PUBLIC_BASE_URL:-http://localhost:${MEMHOLD_PORT:-8090}}
    ports:
      - ${MEMHOLD_BIND:-127.0.0.1}:${MEMHOLD_PORT:-8090}:8080
    depends_on: *dependencies

  db:
    <<: *service
    image: pgvector/pgvector:pg18
    command:
      - postgres
      - --jit=off
      - --max_connections=200
      - --shared_buffers=512MB
      - --work_mem=16MB
      - --random_page_cost=1.1
      # An ERROR line can quote a note, as can its statement and DETAIL.
      - --log_min_messages=log
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}
    volumes:
      - db:/var/lib/postgresql
      - ./deploy/init-db.sql:/docker-entrypoint-initdb.d/memhold.sql:ro
    shm_size: 512mb
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, since the image's set-up server already answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=memhold]
      interval: 3s
      start_period: 2m

  coordinator:
    <<: *citus
    volumes:
      - coordinator:/var/lib/postgresql

  worker-1:
    <<: *citus
    volumes:
      - worker-1:/var/lib/postgresql

  worker-2:
    <<: *citus
    volumes:
      - worker-2:/var/lib/postgresql

  distribute:
    <<: *memhold
    profiles: [citus]
    restart: "no"
    command: [distribute, --coordinator=coordinator, --worker=worker-1, --worker=worker-2]
    environment: *environment
    depends_on:
      coordinator: &healthy
        condition: service_healthy
      worker-1: *healthy
      worker-2: *healthy

  ollama:
    <<: *service
    profiles: [ollama]
    image: ollama/ollama
    volumes:
      - ollama:/root/.ollama
    healthcheck:
      test: [CMD, ollama, list]
      interval: 5s
      start_period: 1m

  ollama-pull:
    profiles: [ollama]
    image: ollama/ollama
    command: [pull, "${OLLAMA_MODEL:-nomic-embed-text}"]
    environment:
      OLLAMA_HOST: http://ollama:11434
    depends_on:
      ollama:
        condition: service_healthy

  replica:
    <<: *memhold
    profiles: [replicas]
    deploy:
      replicas: ${MEMHOLD_REPLICAS:-3}
    environment:
      <<: *environment
      PUBLIC_BASE_URL: ${PUBLIC_BASE_URL:-http://localhost:${MEMHOLD_PROXY_PORT:-8091}}
      RATE_LIMIT_STORAGE_URL: valkey://valkey:6379
      RATE_LIMIT_TRUSTED_PROXY_DEPTH: ${RATE_LIMIT_TRUSTED_PROXY_DEPTH:-1}
    depends_on:
      <<: *dependencies
      valkey:
        condition: service_healthy

  valkey:
    <<: *service
    profiles: [replicas]
    image: valkey/valkey:8-alpine
    # It holds only rate counters, which may be lost.
    command: [valkey-server, --save, "", --maxmemory, 64mb, --maxmemory-policy, allkeys-lru]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 3s

  proxy:
    <<: *service
    profiles: [replicas]
    image: caddy:2.11-alpine # 2.6, for one, loses the body when it retries a POST
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
    ports:
      - ${MEMHOLD_BIND:-127.0.0.1}:${MEMHOLD_PROXY_PORT:-8091}:8080
    depends_on:
      replica:
        condition: service_healthy

volumes:
  data:
  db:
  ollama:
  coordinator:
  worker-1:
  worker-2:
