# yaml-language-server: $schema=shaper.schema.json
# A payments API with a hard cap, that does not honour idempotency keys.
name: payments
target: https://api.payments.example/v1
headers:
  Authorization: Bearer ${PAYMENTS_API_KEY}

rate: 25/s
# A slot is freed a second after its reply, so no delay in the network can bunch requests.
count_from: reply
# A payment that may have arrived is never sent again unasked: it becomes an `unknown` dead letter.
delivery: at_most_once
# A job's key is its account, whose payments go one at a time and in order.
ordered: true
timeout: 30s
ttl: 1h
dedupe_window: 24h
