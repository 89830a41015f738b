{{- if .Values.ui.enabled }}
{{- if not (or .Values.ui.tokenSecret .Values.ui.oidc.issuer .Values.ui.allowAnonymous) }}
{{- fail "The UI shows every event. Set ui.tokenSecret, or ui.oidc.issuer, or ui.allowAnonymous=true, or ui.enabled=false." }}
{{- end }}
{{- $oidc := .Values.ui.oidc }}
{{- if and $oidc.issuer (not (or $oidc.viewers $oidc.operators)) }}
{{- fail "Nobody could sign in. Name a group in ui.oidc.viewers or ui.oidc.operators." }}
{{- else if and (not $oidc.issuer) (or $oidc.viewers $oidc.operators) }}
{{- fail "ui.oidc.viewers and ui.oidc.operators need ui.oidc.issuer." }}
{{- else if and $oidc.viewers .Values.ui.allowAnonymous }}
{{- fail "ui.allowAnonymous lets anyone read, so ui.oidc.viewers would keep nobody out. Leave one out." }}
{{- end }}
{{- $ui := list . "ui" }}
{{- $name := printf "%s-ui" (include "streamer.name" .) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "streamer.labels" $ui | nindent 4 }}
spec:
  replicas: {{ .Values.ui.replicas }}
  selector:
    matchLabels: {{- include "streamer.selector" $ui | nindent 6 }}
  template:
    metadata: {{- include "streamer.podMetadata" $ui | nindent 6 }}
    spec:
      {{- include "streamer.pod" $ui | nindent 6 }}
      containers:
        - args:
            - serve
            - --host=0.0.0.0
            - --port=8080
            {{- if .Values.ui.allowAnonymous }}
            - --allow-anonymous
            {{- end }}
            {{- if $oidc.issuer }}
            - {{ printf "--oidc-issuer=%s" $oidc.issuer | quote }}
            - {{ printf "--oidc-client-id=%s" (required "Signing in needs ui.oidc.clientId." $oidc.clientId) | quote }}
            {{- range $oidc.viewers }}
            - {{ printf "--viewers=%s" . | quote }}
            {{- end }}
            {{- range $oidc.operators }}
            - {{ printf "--operators=%s" . | quote }}
            {{- end }}
            {{- with $oidc.groupsClaim }}
            - {{ printf "--oidc-groups-claim=%s" . | quote }}
            {{- end }}
            {{- with $oidc.scopes }}
            - {{ printf "--oidc-scopes=%s" (join " " .) | quote }}
            {{- end }}
            {{- end }}
          {{- include "streamer.container" $ui | nindent 10 }}
            {{- if $oidc.issuer }}
            {{- $ingress := .Values.ui.ingress }}
            {{- $ofIngress := ternary (printf "https://%s" $ingress.host) "" $ingress.enabled }}
            - name: STREAMER_WEB_URL
              value: {{ $oidc.webUrl | default $ofIngress | required "Signing in needs ui.oidc.webUrl, or an Ingress." | quote }}
            - name: STREAMER_OIDC_CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: {{ required "Signing in needs ui.oidc.existingSecret." $oidc.existingSecret | quote }}, key: secret}
            {{- end }}
            {{- with .Values.ui.tokenSecret }}
            - name: STREAMER_API_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: token}
            {{- end }}
            {{- with .Values.ui.operatorTokenSecret }}
            - name: STREAMER_OPERATOR_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: token}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          {{- include "streamer.probes" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "streamer.labels" $ui | nindent 4 }}
spec:
  selector: {{- include "streamer.selector" $ui | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- with .Values.ui.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "streamer.labels" $ui | nindent 4 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecret }}
  {{- end }}
  rules:
    - host: {{ required "An Ingress needs ui.ingress.host." .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $name }}
                port: {name: http}
{{- end }}
{{- end }}
{{- end }}
