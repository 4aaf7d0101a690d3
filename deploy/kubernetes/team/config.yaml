server:
  drainTimeout: 2m # terminationGracePeriodSeconds has to cover it
database:
  # A replica without it refuses to start, instead of keeping sessions to itself.
  url: ${ACP_SERVER_DATABASE_URL}
team:
  dir: /shared/team # users' homes, their Hermes' memory and the audit log
