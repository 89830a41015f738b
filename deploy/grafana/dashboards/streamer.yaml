apiVersion: 1
providers:
  - name: Streamer
    folder: Streamer
    type: file
    options: {path: /etc/grafana/dashboards}
