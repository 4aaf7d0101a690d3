apiVersion: apps/v1
kind: Deployment
metadata:
  name: hermes-acpd
spec:
  replicas: 1
  strategy:
    type: Recreate # one daemon at a time holds a state folder
  selector:
    matchLabels: {app.kubernetes.io/name: hermes-acpd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hermes-acpd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "3000"
    spec:
      # The agent's commands could read the account's token.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause below, server.drainTimeout, and 15 s to close agents and the journal.
      terminationGracePeriodSeconds: 140
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hermes-acpd
          image: hermes-acpd:hermes
          ports:
            - {name: http, containerPort: 3000}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            # Nearly all of this is for Hermes and for the builds that it runs.
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 1Gi}
            limits: {memory: 4Gi, ephemeral-storage: 10Gi}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            # Half a minute of patience, so that a restart of Hermes does not take the pod out.
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until no proxy sends new connections here
          volumeMounts:
            - {name: home, mountPath: /home/acpd}
            - {name: settings, mountPath: /home/acpd/.config/hermes-acpd, readOnly: true}
            - {name: workspaces, mountPath: /workspaces}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: home
          persistentVolumeClaim: {claimName: hermes-acpd-home}
        - name: workspaces
          persistentVolumeClaim: {claimName: hermes-acpd-workspaces}
        - name: tmp
          emptyDir: {}
        # Keys come as a file in the folder that the sandbox hides. Commands would inherit variables.
        - name: settings
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: hermes-acpd}
              - secret:
                  name: hermes-acpd
                  items: [{key: .env, path: .env}]
