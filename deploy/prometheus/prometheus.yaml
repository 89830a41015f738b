global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - /etc/prometheus/rules/alerts.yaml

scrape_configs:
  - job_name: streamer  # The alert rules select this name.
    static_configs:
      - targets: ["worker-1:9464", "worker-2:9464", "run:9464"]
