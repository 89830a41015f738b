apply: {enabled: false}
ui: {enabled: false}
worker:
  replicas: 1
  acceptDataLoss: true
  disruptionBudget: {enabled: false}
