# yaml-language-server: $schema=shaper.schema.json
# Xero's accounting API. Caps change: check these against Xero's own documentation.
# A job's key is its tenant, and it names that tenant in its own Xero-Tenant-Id header.
name: xero
target: https://api.xero.com/api.xro/2.0
oauth2:
  token_url: https://identity.xero.com/connect/token
  client_id: ${XERO_CLIENT_ID}
  client_secret: ${XERO_CLIENT_SECRET}

rate: 10000/min # over all tenants
max_in_flight_per_key: 5
limits:
  - {rate: 60/min, per: key}
  - {rate: 5000/day, per: key, algorithm: sliding_window_log}
