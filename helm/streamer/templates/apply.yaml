{{- with .Values.apply }}
{{- if .enabled }}
{{- if and .definitions .existingConfigMap }}
{{- fail "Set apply.definitions or apply.existingConfigMap, not both." }}
{{- end }}
{{- $apply := list $ "apply" }}
{{- $name := include "streamer.name" $ }}
{{- if not .existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-definitions
  labels: {{- include "streamer.labels" $apply | nindent 4 }}
data: {{- .definitions | default (dict "none.yaml" "triggers: {}") | toYaml | nindent 2 }}
---
{{- end }}
# Not a hook: one that ran after the install would wait for workers that wait for its topics.
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each release has a new one.
  name: {{ $name }}-apply-{{ list $.Values $.Chart.Version $.Chart.AppVersion $.Release.Revision | toJson | sha256sum | trunc 8 }}
  labels: {{- include "streamer.labels" $apply | nindent 4 }}
spec:
  backoffLimit: 4
  template:
    metadata: {{- include "streamer.podMetadata" $apply | nindent 6 }}
    spec:
      {{- include "streamer.pod" $apply | nindent 6 }}
        - name: definitions
          configMap: {name: {{ .existingConfigMap | default (printf "%s-definitions" $name) | quote }}}
      restartPolicy: Never
      containers:
        - args:
            - apply
            - /etc/streamer/definitions
            {{- /* With no definitions, it would remove all of the default project. */}}
            {{- if and .prune (or .definitions .existingConfigMap) }}
            - --prune
            {{- end }}
            {{- with .shards }}
            - --shards={{ . }}
            {{- end }}
            {{- with .replicationFactor }}
            - --replication-factor={{ . }}
            {{- end }}
            {{- range .eventTopics }}
            - --event-topic={{ . }}
            {{- end }}
          {{- include "streamer.container" $apply | nindent 10 }}
{{- end }}
{{- end }}
