apiVersion: v1
kind: Service
metadata:
  name: hermes-acpd
spec:
  selector: {app.kubernetes.io/name: hermes-acpd}
  ports:
    - {name: http, port: 3000, targetPort: http}
