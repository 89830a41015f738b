{{- with .Values.run }}
{{- if .enabled }}
{{- $apply := $.Values.apply }}
{{- if not (or $apply.existingConfigMap (and $apply.enabled $apply.definitions)) }}
{{- fail "run.enabled needs the files that hold the jobs: set apply.definitions or apply.existingConfigMap." }}
{{- end }}
{{- $run := list $ "run" }}
{{- $name := include "streamer.name" $ }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-run
  labels: {{- include "streamer.labels" $run | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {{- include "streamer.selector" $run | nindent 6 }}
  template:
    metadata: {{- include "streamer.podMetadata" $run | nindent 6 }}
    spec:
      {{- include "streamer.pod" $run | nindent 6 }}
        - name: definitions
          configMap: {name: {{ $apply.existingConfigMap | default (printf "%s-definitions" $name) | quote }}}
      # Time to end the jobs that outlast the grace, which takes dbt up to 35s, and to leave the group.
      terminationGracePeriodSeconds: {{ add .graceSeconds 60 }}
      containers:
        - args:
            - run
            - --grace={{ int .graceSeconds }}s
            - /etc/streamer/definitions
            {{- range .triggers }}
            - {{ quote . }}
            {{- end }}
          {{- include "streamer.container" $run | nindent 10 }}
            # A runner reads its jobs once, so new definitions must make new pods.
            - {name: DEFINITIONS_SHA256, value: {{ $apply.definitions | toJson | sha256sum | quote }}}
{{- end }}
{{- end }}
