# Replicas talk to the database, never to each other. For one outside the cluster, use an ipBlock.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hermes-acpd-database
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: hermes-acpd}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {hermes-acpd/database: "true"}
      ports: [{port: 5432}]
