apiVersion: 1
providers:
  - name: shaper
    type: file
    options: {path: /etc/grafana/dashboards}
