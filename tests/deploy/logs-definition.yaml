# The kind through which kwok is told where a pod's log is.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: logs.kwok.x-k8s.io
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: kwok.x-k8s.io
  names: {kind: Logs, plural: logs, singular: logs}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
