{{- with .Values.run }}
{{- if and .enabled .kubernetesJobs.enabled }}
{{- $labels := include "streamer.labels" (list $ "run") }}
{{- $account := include "streamer.serviceAccount" (list $ "run") }}
{{- if not (or .serviceAccountName $.Values.serviceAccountName) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  labels: {{- $labels | nindent 4 }}
# Only a pod that asks for the token gets it.
automountServiceAccountToken: false
{{- end }}
{{- /* Releases of one name in two namespaces may share a namespace for their Jobs. */}}
{{- $name := printf "%s-run-%s" (include "streamer.name" $) ($.Release.Namespace | sha256sum | trunc 8) }}
{{- range .kubernetesJobs.namespaces | default (list $.Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{- $labels | nindent 4 }}
rules:
  # The patch shortens the time for which a finished Job is kept.
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
