ui:
  replicas: 2
  ingress: {enabled: true, host: streamer.example.com, tlsSecret: streamer-tls}
  oidc:
    issuer: https://id.example.com
    clientId: "0123"
    existingSecret: streamer-oidc
    viewers: [all staff]
    operators: ["acme:data:*", "shop-team:shop"]
    groupsClaim: realm_access.roles
    scopes: [email, roles]
