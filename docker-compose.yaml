# Streamer on one machine, with the example definitions: docker compose up --build --detach
# Nothing here asks for a password, so every port is published on loopback only.
name: streamer

x-streamer: &streamer
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-kafka-address: &kafka-address
  STREAMER_BOOTSTRAP_SERVERS: kafka:19092

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 30s

x-after-apply: &after-apply
  apply: {condition: service_completed_successfully}

x-worker: &worker
  <<: *streamer
  command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
  depends_on: *after-apply
  restart: unless-stopped
  stop_grace_period: 60s
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]

services:
  kafka:
    # Not 4.3.x or 4.4.0: see "Kafka versions" in docs/operations.md.
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,INSIDE://0.0.0.0:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  apply:
    <<: *streamer
    command: [apply, /definitions/shop.yaml, /definitions/shop_jobs.yaml, --prune]
    environment: *kafka-address
    volumes: ["./examples:/definitions:ro"]
    depends_on:
      kafka: {condition: service_healthy}

  worker-1:
    <<: *worker
    environment: {<<: *kafka-address, STREAMER_WORKER_NAME: worker-1}

  worker-2:
    <<: *worker
    environment: {<<: *kafka-address, STREAMER_WORKER_NAME: worker-2}

  run:
    <<: *streamer
    command: [run, /definitions/shop_jobs.yaml, --grace, 1h, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    environment: *kafka-address
    volumes: ["./examples:/definitions:ro"]
    depends_on: *after-apply
    restart: unless-stopped
    stop_grace_period: 61m
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/healthz')"]

  # STREAMER_ALERTS_WEBHOOK=https://... docker compose --profile alerts up --detach
  alerts:
    <<: *streamer
    profiles: [alerts]
    command: [alerts]
    environment:
      <<: *kafka-address
      STREAMER_ALERTS_WEBHOOK:
      STREAMER_WEBHOOK_TOKEN:
    depends_on: *after-apply
    restart: unless-stopped

  ui:
    <<: *streamer
    command: [serve, --host, 0.0.0.0, --port, "8080", --allow-anonymous]
    environment:
      <<: *kafka-address
      STREAMER_API_TOKEN:  # From your shell, if it is set there. It turns on publishing over HTTP.
      STREAMER_INDEX_DIR: /var/cache/streamer  # The index of runs would fill /tmp, which is in memory.
    hostname: ui  # The index is kept for each host name, so a new container finds it again.
    volumes: ["index:/var/cache/streamer"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: *after-apply
    restart: unless-stopped
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/readyz')"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./helm/streamer/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/data-readiness.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./helm/streamer/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  index:
  kafka:
  prometheus:
