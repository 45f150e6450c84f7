# yaml-language-server: $schema=shaper.schema.json
# Any number of `shaper serve` and `drainer` processes share this file and one Redis.
listen: 0.0.0.0:8080
log: {format: json}

queue_backend: redis
redis:
  url: rediss://redis.internal.example:6379/0
  username: shaper
  password: ${REDIS_PASSWORD}
  # Behind Sentinel:
  # sentinel: {master: shaper, addrs: ["sentinel-1:26379", "sentinel-2:26379", "sentinel-3:26379"]}

auth:
  tokens:
    - {name: billing, token: "${BILLING_TOKEN}", role: producer, routes: [crm, mail]}
    - {name: prometheus, token: "${METRICS_TOKEN}", role: viewer}
    - {name: operators, token: "${ADMIN_TOKEN}", role: admin}

# Defaults for every route.
max_queue_depth: 100000
timeout: 30s
dead_letter_queue: {retention_hours: 336}

routes:
  - name: crm
    target: https://api.partner.example/v2
    rate: 100/s
    headers:
      Authorization: Bearer ${CRM_API_KEY}
    ingress_limit: {rate: 2000/s, burst: 10000, per: producer}

  - name: mail
    target: https://mail.partner.example/v1
    rate: 600/min
    oauth2:
      token_url: https://login.partner.example/oauth/token
      client_id: shaper
      client_secret: ${MAIL_CLIENT_SECRET}
      scopes: [mail.send]
    # Producers are never refused: what does not fit waits among the dead letters for room.
    overflow_action: dead_letter
    dead_letter_queue: {auto_replay: true}
