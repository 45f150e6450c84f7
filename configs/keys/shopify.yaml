# Each key's own headers and rate. A change is applied without a restart.
acme-tools:
  headers:
    X-Shopify-Access-Token: ${ACME_TOOLS_TOKEN}
big-outlet:
  headers:
    X-Shopify-Access-Token: ${BIG_OUTLET_TOKEN}
  rate: 20/s # on a larger plan
