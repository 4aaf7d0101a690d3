# Several replicas on a PostgreSQL of yours, which the secret's ACP_SERVER_DATABASE_URL names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hermes-acpd
labels:
  - pairs: {app.kubernetes.io/name: hermes-acpd}
    includeSelectors: false
resources:
  - ../base
  - scaling.yaml
  - shared-volume.yaml
  - network-policy.yaml
patches:
  - path: deployment.yaml
  - path: volumes.yaml
configMapGenerator:
  - name: hermes-acpd
    behavior: replace
    files: [config.yaml]
