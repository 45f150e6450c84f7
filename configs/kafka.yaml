# yaml-language-server: $schema=shaper.schema.json
# Kafka as the only store. The shaper creates its own topics, all named shaper.*.
queue_backend: kafka
kafka:
  brokers: ["127.0.0.1:9092"]
  # tls: {enabled: true}
  # sasl: {mechanism: scram-sha-512, username: shaper, password: "${KAFKA_PASSWORD}"}

routes:
  # Jobs come over HTTP, or as job JSON on the topic shaper.crm.jobs.
  - name: crm
    target: http://127.0.0.1:9000
    rate: 100/s

  # A topic that you already have can be drained too. Each record's value is posted as it is.
  # - name: events
  #   target: http://127.0.0.1:9000/events
  #   rate: 50/s
  #   source_topic: order-events
  #   source_format: raw
