# yaml-language-server: $schema=shaper.schema.json
# A leaky bucket on a local Redis (`redis-server --appendonly yes`): 500 deep, one job every 10 ms.
target: http://127.0.0.1:9000
algorithm: leaky_bucket
queue_backend: redis_stream
max_queue_depth: 500
drain_interval_ms: 10
overflow_action: reject_with_429
retry_after_header: dynamic_based_on_queue_position
backpressure: {enabled: true, threshold_percent: 85, signal: http_503}
dead_letter_queue: {enabled: true, routing_key: "dlq.rate_limit.overflow", retention_hours: 24}
