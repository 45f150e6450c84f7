# yaml-language-server: $schema=shaper.schema.json
# Many Shopify stores on each route. A job's key is its store: {"key": "acme-tools", "path": "/orders.json"}.
# Caps change, and differ by plan: check these against Shopify's own documentation.
routes:
  - name: shopify
    target: https://{key}.myshopify.com/admin/api/2026-10
    keys_file: keys/shopify.yaml
    rate: 500/s # your own ceiling, over all stores
    limits:
      # Each store has a bucket of 40 that empties at 2 a second.
      - {rate: 2/s, per: key, algorithm: token_bucket, burst: 40}

  - name: shopify-graphql
    target: https://{key}.myshopify.com/admin/api/2026-10/graphql.json
    keys_file: keys/shopify.yaml
    rate: 500/s
    limits:
      # Each store has 100 points a second. A job's `cost` is its query's points.
      - {rate: 100/s, per: key, unit: cost, algorithm: token_bucket, burst: 1000}
    default_cost: {fixed: 50}
    # GraphQL throttles with a 200.
    throttle_when:
      - {status: 200, body_contains: '"THROTTLED"', pause: 2s}
