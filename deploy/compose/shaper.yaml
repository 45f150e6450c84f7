# yaml-language-server: $schema=../../configs/shaper.schema.json
# The config of all three nodes in docker-compose.yml. Change a rate and save: no restart is needed.
listen: 0.0.0.0:8080
auth: none # only because the published ports are on loopback

queue_backend: redis
redis: {url: "redis://redis:6379/0"}
kafka: {brokers: ["kafka:9092"]}

# The demo may be left running for days, so nothing in it may grow.
dedupe_window: 5m
dead_letter_queue: {retention_hours: 2}

routes:
  - name: crm
    target: http://partner:9000/crm
    rate: 80/s
    max_queue_depth: 1000

  - name: stores
    target: http://partner:9000/stores
    rate: 20/s
    max_queue_depth: 1000
    limits:
      - {rate: 5/s, per: key}
