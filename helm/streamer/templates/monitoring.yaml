{{- $name := include "streamer.name" . }}
{{- $labels := include "streamer.labels" (list . "monitoring") | fromYaml }}
{{- with .Values.monitoring }}
{{- $monitor := .serviceMonitor }}
{{- range $component, $isOn := dict "worker" true "run" $.Values.run.enabled }}
{{- if and $monitor.enabled $isOn }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}{{ if eq $component "run" }}-runners{{ end }}
  labels: {{- merge dict $monitor.labels $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "streamer.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "streamer.job" $ | quote }}}
{{- end }}
{{- end }}
{{- if .rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- merge dict .rules.labels $labels | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "rules/alerts.yaml" | replace "job=\"streamer\"" (printf "job=%q" (include "streamer.job" $)) | nindent 2 }}
{{- end }}
{{- if .dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels: {{- merge dict .dashboards.labels $labels | toYaml | nindent 4 }}
data: {{- ($.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
