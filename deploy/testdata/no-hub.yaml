# Sidecars that have a provider of their own.
hub: {enabled: false}
sidecar:
  namespaces: [sales]
  config:
    providers:
      local: {type: keyring, path: /etc/keyberg/keyring/keyring.json}
  volumes: [{name: keyring, secret: {secretName: keyring}}]
  volumeMounts: [{name: keyring, mountPath: /etc/keyberg/keyring}]
