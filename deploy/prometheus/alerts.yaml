# For a scrape job named hermes-acpd. alerts.test.yaml tests these: promtool test rules alerts.test.yaml
groups:
  - name: hermes-acpd
    rules:
      - alert: AcpdDown
        expr: up{job="hermes-acpd"} == 0 or absent(up{job="hermes-acpd"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The daemon cannot be scraped. Its log says why it stopped.

      - alert: AcpdRestarting
        expr: changes(process_start_time_seconds{job="hermes-acpd"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: The daemon keeps restarting. Look for a memory limit or a failing probe.

      - alert: AcpdAgentDown
        # An agent that crashes at each start alternates between these two states.
        expr: sum without (state) (acpd_agent_state{state=~"down|starting"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The agent {{ $labels.agent }} does not come up. `hermes-acpd status` gives the cause.

      - alert: AcpdStorageFailing
        # A counter appears with its first error, which increase() alone would miss.
        expr: |
          sum by (instance) (
            increase(acpd_request_errors_total{kind="storage"}[10m]) > 0
            or (acpd_request_errors_total{kind="storage"} unless acpd_request_errors_total{kind="storage"} offset 10m)
          )
        labels: {severity: critical}
        annotations:
          summary: Sessions cannot be stored. Check the disk or the database.

      - alert: AcpdCallsFailing
        # By method, or completions would drown out failing turns. Callers' own mistakes do not count.
        expr: |
          sum by (method) (rate(acpd_request_errors_total{kind=~"internal|model|timeout|unavailable"}[10m]))
            / sum by (method) (rate(acpd_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of {{ $labels.method }} calls fail. `hermes-acpd doctor` checks each link.

      - alert: AcpdOverloaded
        expr: sum by (instance) (rate(acpd_request_errors_total{kind="busy"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls are turned away as busy. Add a replica, or raise a limit.

      - alert: AcpdCompletionSlow
        expr: |
          histogram_quantile(0.95, sum by (le) (rate(acpd_request_duration_seconds_bucket{method="code/completion"}[10m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One completion in twenty takes over 2.5 s. Check the model server.

      - alert: AcpdConnectionsNearLimit
        # limits.connections is 1024 by default.
        expr: acpd_connections > 0.9 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Connections are near the limit. Add a replica, or raise limits.connections.
