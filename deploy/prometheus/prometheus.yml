# The Prometheus of docker-compose.yml.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  # Scrape every node, drainers too: each has counters of its own.
  - job_name: shaper
    # With tokens, give Prometheus one of the role viewer:
    # authorization: {credentials_file: /etc/prometheus/shaper-token}
    static_configs:
      - targets: ["shaper:8080", "drainer-1:8080", "drainer-2:8080"]
