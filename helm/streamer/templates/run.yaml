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
  {{- if not (kindIs "invalid" .replicas) }}
  replicas: {{ .replicas }}
  {{- end }}
  # A pod that is waiting for its jobs is not counted, so it holds up no new one.
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "streamer.selector" $run | nindent 6 }}
  template:
    metadata: {{- include "streamer.podMetadata" $run | nindent 6 }}
    spec:
      {{- include "streamer.pod" $run | nindent 6 }}
        - name: definitions
          configMap: {name: {{ $apply.existingConfigMap | default (printf "%s-definitions" $name) | quote }}}
      # Time to end the jobs that outlast the grace, which takes dbt up to 35s, and to report them.
      terminationGracePeriodSeconds: {{ add .graceSeconds 60 }}
      containers:
        - args:
            - run
            - --grace={{ int .graceSeconds }}s
            - --lease={{ int .leaseSeconds }}s
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
            - /etc/streamer/definitions
            {{- range .triggers }}
            - {{ quote . }}
            {{- end }}
          {{- include "streamer.container" $run | nindent 10 }}
            # A runner reads its jobs once, so new definitions must make new pods.
            - {name: DEFINITIONS_SHA256, value: {{ $apply.definitions | toJson | sha256sum | quote }}}
          ports:
            - {name: http, containerPort: 9464}
          {{- include "streamer.liveness" $ | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-run-metrics
  labels: {{- include "streamer.labels" $run | nindent 4 }}
spec:
  clusterIP: None
  # A pod that is waiting for its jobs is not ready, and still has metrics.
  publishNotReadyAddresses: true
  selector: {{- include "streamer.selector" $run | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: http}
{{- end }}
{{- end }}
