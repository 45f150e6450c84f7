# Running pods take a change to this without a restart, once the kubelet has synced it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shaper
  labels: {app.kubernetes.io/name: shaper}
data:
  shaper.yaml: |
    listen: 0.0.0.0:8080
    log: {format: json}
    shutdown_grace: 25s

    # The variables come from the Secret named shaper.
    queue_backend: redis
    redis:
      url: ${REDIS_URL}
    auth:
      tokens:
        - {name: producers, token: "${PRODUCER_TOKEN}", role: producer}
        - {name: prometheus, token: "${METRICS_TOKEN}", role: viewer}
        - {name: operators, token: "${ADMIN_TOKEN}", role: admin}

    routes:
      - name: crm
        target: https://api.partner.example/v2
        rate: 100/s
        headers:
          Authorization: Bearer ${CRM_API_KEY}
