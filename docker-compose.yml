# A whole deployment to look at, with traffic. It has no tokens, so its ports are on loopback only.
#
#   docker compose up --build                                           on Redis
#   QUEUE_BACKEND=kafka docker compose --profile kafka up --build       on Kafka
#
# The dashboard is at http://127.0.0.1:8080, Grafana at :3000 and Prometheus at :9090.
name: shaper

x-node: &node
  build: {context: ., target: shaper}
  environment:
    SHAPER_QUEUE_BACKEND: ${QUEUE_BACKEND:-redis}
  # A directory, since the mount of one file goes stale when an editor replaces that file.
  volumes: ["./deploy/compose:/etc/shaper:ro"]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 35s # longer than shutdown_grace
  depends_on:
    redis: {condition: service_healthy}
    kafka: {condition: service_healthy, required: false}

x-drainer: &drainer
  <<: *node
  entrypoint: [drainer]
  command: [--config, /etc/shaper/shaper.yaml]

services:
  shaper:
    <<: *node
    command: [serve, --config, /etc/shaper/shaper.yaml, --no-drain]
    ports: ["127.0.0.1:8080:8080"]

  drainer-1: *drainer
  drainer-2: *drainer

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  kafka:
    profiles: [kafka]
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 10s
      timeout: 20s
      retries: 12

  # It answers 429 to more than 100 requests in any second. The two routes together have 100/s.
  partner:
    build: {context: ., target: partner}
    command: [-listen, "0.0.0.0:9000", -cap, "100", -latency, 40ms]
    ports: ["127.0.0.1:9000:9000"]

  feeder:
    image: curlimages/curl:8.11.1
    entrypoint: [sh, /etc/shaper/feed.sh]
    command: ["http://shaper:8080", "http://partner:9000"]
    volumes: ["./deploy/compose:/etc/shaper:ro"]
    init: true
    depends_on: [shaper, partner]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/shaper.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  redis:
  kafka:
