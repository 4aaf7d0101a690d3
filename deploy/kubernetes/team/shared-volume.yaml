# Holds team.dir. Like the other volumes, it needs a storageClassName that many nodes can mount.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hermes-acpd-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}
