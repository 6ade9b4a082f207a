# Pawl on PostgreSQL and a Temporal server. docs/production.md says how to start it, and what it needs.
name: pawl

x-postgres: &postgres
  image: postgres:16
  restart: unless-stopped
  healthcheck:
    # Over TCP, because the server that sets up a new volume listens only on its socket.
    test: [CMD, pg_isready, --quiet, --host, 127.0.0.1]
    interval: 5s
    start_period: 60s

x-pawl: &pawl
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # bubblewrap makes namespaces, mounts in them, and mounts a /proc of its own. It needs no capability.
    - seccomp:unconfined
    - apparmor:unconfined
    - systempaths=unconfined
  networks: [default, record]
  env_file:
    # The model's key and any PAWL_ setting. All workers must have the same.
    - {path: pawl.env, required: false}
  environment: &settings
    PAWL_DATABASE__URL: postgresql://pawl:${RECORD_PASSWORD:?see docs/production.md}@record:5432/pawl
    PAWL_TEMPORAL__ADDRESS: temporal:7233
    PAWL_TEMPORAL__NAMESPACE: pawl
    PAWL_TEMPORAL__UI: http://127.0.0.1:${TEMPORAL_UI_PORT:-8233}
    PAWL_SANDBOX__BACKEND: bubblewrap
    PAWL_WORKER__ALIVE_FILE: /tmp/alive
    XDG_STATE_HOME: /var/lib/pawl-state

x-worker: &worker
  <<: *pawl
  restart: unless-stopped
  stop_grace_period: 60s
  healthcheck:
    test: [CMD-SHELL, 'find "$$PAWL_WORKER__ALIVE_FILE" -newermt "30 seconds ago" | grep -q .']
    interval: 10s
    start_period: 120s
  depends_on:
    pawl: {condition: service_healthy}

services:
  record:
    <<: *postgres
    environment:
      POSTGRES_USER: pawl
      POSTGRES_PASSWORD: ${RECORD_PASSWORD:?see docs/production.md}
    networks: [record]
    volumes: [record:/var/lib/postgresql/data]

  temporal-database:
    <<: *postgres
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?see docs/production.md}
    networks: [temporal-database]
    volumes: [temporal-database:/var/lib/postgresql/data]

  temporal-schema:
    image: &temporal-tools temporalio/admin-tools:1.30.1
    environment:
      SQL_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?see docs/production.md}
    command:
      - sh
      - -euc
      - |
        prepare() {
          tool="temporal-sql-tool --plugin postgres12 --ep temporal-database -p 5432 -u temporal --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    networks: [temporal-database]
    depends_on:
      temporal-database: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.30.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: temporal-database
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DATABASE_PASSWORD:?see docs/production.md}
      BIND_ON_IP: 0.0.0.0
      # It is one node, and has an address on each of three networks.
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
      LOG_LEVEL: warn
    configs:
      - {source: temporal-dynamic, target: /etc/temporal/dynamic.yaml}
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      start_period: 60s
    networks: [default, temporal-database, temporal-ui]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: *temporal-tools
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    command:
      - sh
      - -uc
      - |
        # A new namespace takes some seconds to be usable.
        for try in $$(seq 60); do
          temporal workflow count --namespace pawl && exit 0
          temporal operator namespace create --namespace pawl --retention 720h || sleep 2
        done
        exit 1
    depends_on:
      temporal: {condition: service_healthy}

  # It has no authentication, so any user of the host could cancel a change in it. `--profile ui` starts it.
  temporal-ui:
    profiles: [ui]
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: pawl
    ports: ["127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
      interval: 10s
      start_period: 30s
    networks: [temporal-ui]
    depends_on:
      temporal: {condition: service_healthy}

  init:
    <<: *pawl
    command: [pawl, init, --json]
    # The tallies of spend and trials are kept apart from the home, so that a restore into a new one finds them.
    volumes: &agent [home:/var/lib/pawl, state:/var/lib/pawl-state]
    depends_on:
      record: {condition: service_healthy}

  # The guardian, the console, and the first worker. Its home has the workspace and the owner's keys.
  pawl:
    <<: *worker
    command: [pawl, up]
    environment:
      <<: *settings
      PAWL_WORKER__QUEUES: '["turns", "training"]'
      PAWL_CONSOLE__HOST: 0.0.0.0
      PAWL_CONSOLE__PORT: ${CONSOLE_PORT:-8484}
    ports: ["127.0.0.1:${CONSOLE_PORT:-8484}:${CONSOLE_PORT:-8484}"]
    volumes: *agent
    depends_on:
      init: {condition: service_completed_successfully}
      temporal-namespace: {condition: service_completed_successfully}

  # --scale evaluation=N. Each has an empty home of its own.
  evaluation:
    <<: *worker
    command: [pawl, worker, --queue, evaluation]

  # --scale turns=N. These need the workspace, and so the same home.
  turns:
    <<: *worker
    command: [pawl, worker, --queue, turns]
    scale: 0
    volumes: *agent

configs:
  temporal-dynamic:
    # By default Temporal looks for new tasks only a few times a second, which every round would wait for.
    content: |
      history.transferProcessorMaxPollRPS:
        - value: 1000

networks:
  record: {internal: true}
  temporal-database: {internal: true}
  temporal-ui: {}

volumes:
  home:
  state:
  record:
  temporal-database:
