# One replica on SQLite. It needs the secret hermes-acpd and an image of yours: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hermes-acpd
labels:
  - pairs: {app.kubernetes.io/name: hermes-acpd}
    includeSelectors: false
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - volumes.yaml
  - network-policy.yaml
configMapGenerator:
  - name: hermes-acpd
    files: [config.yaml]
