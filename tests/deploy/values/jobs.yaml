apply:
  definitions: {jobs.yaml: "triggers: {nightly: {schedule: '@daily', job: {command: [./nightly.sh]}}}"}
ui: {enabled: false}
serviceAccountName: plain
run:
  enabled: true
  replicas: 2
  image: registry.example.com/jobs:1
  triggers: [nightly]
  graceSeconds: 600
  env: {TMPDIR: /data/tmp}
  scratchSize: 50Gi
  volumes: [{name: data, persistentVolumeClaim: {claimName: landing}}]
  volumeMounts: [{name: data, mountPath: /data}]
  serviceAccountName: jobs
  automountServiceAccountToken: true
  kubernetesJobs: {enabled: true, namespaces: [jobs]}
alerts: {enabled: true, webhookSecret: chat, format: slack, webUrl: "https://streamer.example.com", kinds: [failed]}
