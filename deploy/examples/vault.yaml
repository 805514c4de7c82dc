# A hub in front of Vault, and sidecars for two teams. The hub logs in as the service account keyberg-hub:
#   vault write auth/kubernetes/role/keyberg token_policies=keyberg audience=vault \
#     bound_service_account_names=keyberg-hub bound_service_account_namespaces=keyberg
hub:
  tlsSecret: keyberg-hub-tls
  config:
    providers:
      vault:
        type: vault
        address: https://vault.vault.svc:8200
        ca_file: /etc/keyberg/vault/ca.crt
        kubernetes: {role: keyberg, token_file: /etc/keyberg/vault/token}
    policy:
      rules:
        - users: ["jwt:k8s:system:serviceaccount:sales:spark"]
          keys: [sales, "sales-*"]
          actions: [wrap, unwrap, generate]
        - users: ["jwt:k8s:system:serviceaccount:finance:spark"]
          keys: [finance, "finance-*"]
          actions: [wrap, unwrap, generate]
  volumes:
    - name: vault
      projected:
        sources:
          - serviceAccountToken: {audience: vault, path: token, expirationSeconds: 600}
          # kubectl -n keyberg create configmap vault-ca --from-file=ca.crt=FILE
          - configMap: {name: vault-ca, items: [{key: ca.crt, path: ca.crt}]}
  volumeMounts:
    - {name: vault, mountPath: /etc/keyberg/vault, readOnly: true}
sidecar:
  namespaces: [sales, finance]
