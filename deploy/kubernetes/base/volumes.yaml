# Sessions, the owner's token, and Hermes' settings and memory.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hermes-acpd-home
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hermes-acpd-workspaces
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
