# yaml-language-server: $schema=shaper.schema.json
# An LLM API that caps both requests and tokens. Put in the figures of your own plan.
# Point an SDK's base URL at http://127.0.0.1:8080/proxy/llm; replies stream through.
name: llm
target: https://api.llm.example/v1
headers:
  Authorization: Bearer ${LLM_API_KEY}

rate: 500/min
limits:
  - {rate: 90000/min, unit: cost, algorithm: token_bucket, burst: 90000}
# A call that sets no Shaper-Cost is taken to use a token for every 4 bytes, and 500 for its answer.
default_cost: {fixed: 500, per_body_byte: 0.25}
timeout: 10m
