# docs/deploying.md has examples.

# In place of "streamer" in names and selectors. Two copies of the chart in one release each need their own.
nameOverride: ""

image:
  # Build it from the Dockerfile, and push it where the cluster can pull it.
  repository: streamer
  tag: ""  # The chart's appVersion by default.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Starts the name of every topic, group and transactional id.
prefix: streamer

kafka:
  bootstrapServers: kafka:9092
  # librdkafka properties that are not secret, such as security.protocol.
  properties: {}
  # Its keys become variables, such as STREAMER_KAFKA_SASL_USERNAME and STREAMER_KAFKA_SASL_PASSWORD.
  existingSecret: ""
  # Its keys become files in /etc/streamer/tls, for ssl.ca.location and the like.
  tlsSecret: ""
  schemaRegistry: ""

log:
  format: json
  level: info

apply:
  enabled: true
  # File names and their text. With no definitions, the job only creates the topics.
  definitions: {}
  # Or a ConfigMap that holds the files.
  existingConfigMap: ""
  # Remove the triggers that these definitions' projects no longer define.
  prune: false
  # Null means 1 for a new deployment. Only `streamer reshard` changes it afterwards.
  shards: null
  # Null means 3, or as many as there are brokers.
  replicationFactor: null
  eventTopics: []
  # Used in place of kafka.existingSecret, so that each part can have only its own ACLs.
  kafkaSecret: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

worker:
  replicas: 2
  # Turn it on for one rollout only: see docs/operations.md.
  acceptDataLoss: false
  kafkaSecret: ""
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

ui:
  enabled: true
  replicas: 1
  # A Secret with the API token under the key "token". Set this, oidc or allowAnonymous.
  tokenSecret: ""
  # Likewise, the token that may steer and repair over HTTP. Without it, no program can.
  operatorTokenSecret: ""
  # Let anyone who can reach the Service read everything.
  allowAnonymous: false
  # With an issuer, people sign in through this OpenID Connect provider. See docs/sign-in.md.
  oidc:
    issuer: ""
    clientId: ""
    # A Secret with the client's secret under the key "secret".
    existingSecret: ""
    # The address at which browsers find the UI. By default, https:// and the Ingress's host.
    webUrl: ""
    # Groups. An operator's may be GROUP:PROJECT.
    viewers: []
    operators: []
    # By default the claim is "groups", and the scopes are those of profile, email and groups that the provider offers.
    groupsClaim: ""
    scopes: []
  # The limit of /tmp, where the index of runs takes about 1 GiB for a million. Beyond it, the pod is evicted.
  scratchSize: 10Gi
  kafkaSecret: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    annotations: {}

# `streamer run`, for the jobs in apply's definitions.
run:
  enabled: false
  # Any number share the work. Null leaves the number to an autoscaler.
  replicas: 1
  # An image built on Streamer's that has the jobs' programs too. Streamer's own by default.
  image: ""
  # Only these triggers' jobs. All by default.
  triggers: []
  # How long a pod that is being replaced waits for its jobs before it ends them. New pods take new runs meanwhile.
  graceSeconds: 3600
  # How long a runner can be cut off from Kafka before its jobs end, and others take its runs.
  leaseSeconds: 120
  # Its keys become variables of the jobs too, so it may hold their credentials.
  kafkaSecret: ""
  # Variables that are not secret. dbt would write beside its project, which is read-only.
  env:
    DBT_TARGET_PATH: /tmp/dbt/target
    DBT_LOG_PATH: /tmp/dbt/logs
  # How much the jobs may keep in /tmp, which is also their home folder. Beyond it, the pod is evicted.
  scratchSize: 10Gi
  # As in a pod and its container.
  volumes: []
  volumeMounts: []
  # In place of the one for every pod, so that only jobs and watches have its cloud identity.
  serviceAccountName: ""
  # For commands and functions that call Kubernetes' API themselves.
  automountServiceAccountToken: false
  # What the `kubernetes` job needs: a Role, its binding, the token and, unless one is named, a service account.
  kubernetesJobs:
    enabled: false
    # Where Jobs may be made; the release's by default. Whoever can make a Job can read that namespace's Secrets.
    namespaces: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# `streamer alerts`.
alerts:
  enabled: false
  # A Secret with the webhook's address under the key "url", and its bearer token, if any, under "token".
  webhookSecret: ""
  format: json  # or slack
  # Where people reach the UI, for links.
  webUrl: ""
  # Only these kinds. All by default.
  kinds: []
  kafkaSecret: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

monitoring:
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  rules:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}

# The rest applies to every pod.
extraEnv: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}  # By default, workers prefer different nodes.
serviceAccountName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
