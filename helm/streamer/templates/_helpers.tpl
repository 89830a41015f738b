{{/* Short enough for the longest suffix: a StatefulSet's name may have only 52 characters. */}}
{{- define "streamer.name" -}}
{{- with .Values.nameOverride -}}
{{- /* The release's name gives way, since the override is what tells two copies apart. */ -}}
{{- printf "%s-%s" ($.Release.Name | trunc (sub 43 (len .) | int) | trimSuffix "-") . -}}
{{- else -}}
{{- ternary .Release.Name (printf "%s-streamer" .Release.Name) (contains "streamer" .Release.Name) | trunc 44 | trimSuffix "-" -}}
{{- end -}}
{{- end }}

{{/* Prometheus' job label, which tells deployments apart in the dashboards and the alerts. */}}
{{- define "streamer.job" -}}
{{ .Release.Namespace }}/{{ include "streamer.name" . }}
{{- end }}

{{/* The helpers below take a list: the root context, and the component's name. */}}
{{- define "streamer.selector" -}}
app.kubernetes.io/name: {{ (first .).Values.nameOverride | default "streamer" | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "streamer.labels" -}}
{{- $root := first . -}}
{{ include "streamer.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "streamer.podMetadata" -}}
{{- $values := (first .).Values -}}
labels:
  {{- merge (include "streamer.labels" . | fromYaml) $values.podLabels | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Empty for the namespace's default account, which is never given the right to make Jobs. */}}
{{- define "streamer.serviceAccount" -}}
{{- $values := (first .).Values -}}
{{- $component := get $values (last .) -}}
{{- $made := ternary (printf "%s-run" (include "streamer.name" (first .))) "" (dig "kubernetesJobs" "enabled" false $component) -}}
{{- $component.serviceAccountName | default $values.serviceAccountName | default $made -}}
{{- end }}

{{/* It ends in the list of volumes, which the caller may go on with. */}}
{{- define "streamer.pod" -}}
{{- $values := (first .).Values -}}
{{- $component := get $values (last .) -}}
automountServiceAccountToken: {{ or $component.automountServiceAccountToken (dig "kubernetesJobs" "enabled" false $component) }}
{{- /* A Service named streamer-kafka would give variables that Streamer reads as Kafka settings. */}}
enableServiceLinks: false
securityContext: {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- with include "streamer.serviceAccount" . }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
volumes:
  - name: tmp
    emptyDir: {sizeLimit: {{ $component.scratchSize | default "64Mi" }}}
  {{- with $component.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- with $values.kafka.tlsSecret }}
  - name: tls
    secret: {secretName: {{ quote . }}}
  {{- end }}
{{- end }}

{{/* It ends in the list of variables, which the caller may go on with. */}}
{{- define "streamer.container" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $component := get $values (last .) -}}
name: {{ last . }}
image: {{ $component.image | default (printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion)) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext: {{- toYaml $values.securityContext | nindent 2 }}
resources: {{- toYaml $component.resources | nindent 2 }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if $values.kafka.tlsSecret }}
  - {name: tls, mountPath: /etc/streamer/tls, readOnly: true}
  {{- end }}
  {{- if has (last .) (list "apply" "run") }}
  - {name: definitions, mountPath: /etc/streamer/definitions, readOnly: true}
  {{- end }}
  {{- with $component.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $component.kafkaSecret | default $values.kafka.existingSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
env:
  - {name: STREAMER_BOOTSTRAP_SERVERS, value: {{ quote $values.kafka.bootstrapServers }}}
  - {name: STREAMER_PREFIX, value: {{ quote $values.prefix }}}
  - {name: STREAMER_LOG_FORMAT, value: {{ $values.log.format }}}
  - {name: STREAMER_LOG_LEVEL, value: {{ $values.log.level }}}
  {{- with $values.kafka.schemaRegistry }}
  - {name: STREAMER_SCHEMA_REGISTRY, value: {{ quote . }}}
  {{- end }}
  {{- range $name, $value := $values.kafka.properties }}
  {{- /* Helm would print a large number as 1e+06. */}}
  - name: STREAMER_KAFKA_{{ $name | replace "." "_" | upper }}
    value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
  {{- /* Kubernetes refuses to apply a list that has a name twice. */}}
  {{- $own := $component.env | default dict }}
  {{- range $values.extraEnv }}
  {{- $own = omit $own .name }}
  {{- end }}
  {{- range $name, $value := $own }}
  {{- if kindIs "string" $value }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
  {{- end }}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "streamer.liveness" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
{{- end }}

{{- define "streamer.probes" -}}
{{ include "streamer.liveness" . }}
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
