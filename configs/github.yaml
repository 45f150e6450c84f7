# yaml-language-server: $schema=shaper.schema.json
# GitHub's REST API, for one token. Caps change: check these against GitHub's own documentation.
# Its 403 and 429 replies, and their retry-after and x-ratelimit-* headers, need no rule.
name: github
target: https://api.github.com
headers:
  Authorization: Bearer ${GITHUB_TOKEN}
  Accept: application/vnd.github+json
  User-Agent: shaper

# 5,000 in any hour, spent as fast as the limit below allows.
rate: 5000/h
algorithm: sliding_window_log
max_in_flight: 100
limits:
  # 900 points a minute. A write costs 5; give a read `"cost": 1`.
  - {rate: 900/min, unit: cost}
default_cost: {fixed: 5}
