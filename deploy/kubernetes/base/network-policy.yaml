# The sandbox does not limit the network, so this is what keeps commands out of the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hermes-acpd
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: hermes-acpd}
  policyTypes: [Ingress, Egress]
  ingress:
    # Label the namespaces of your ingress controller and of Prometheus.
    - from:
        - namespaceSelector:
            matchLabels: {hermes-acpd/client: "true"}
      ports: [{port: http}]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # Model providers, git hosts and package registries: HTTPS, to public addresses only.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
