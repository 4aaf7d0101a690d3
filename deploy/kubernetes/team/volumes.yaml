# Every replica mounts these, so set a storageClassName that can do that.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hermes-acpd-home
spec:
  accessModes: [ReadWriteMany]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hermes-acpd-workspaces
spec:
  accessModes: [ReadWriteMany]
