# Each case lists every alert that fires, so it also shows that the others stay quiet.
rule_files: [alerts.yaml]
tests:
  - name: a daemon that stays down, and not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="hermes-acpd", instance="a"}', values: 1 0x9}
      - {series: 'up{job="hermes-acpd", instance="b"}', values: 1 1 1 0 0 0 1x4}
    promql_expr_test:
      - expr: &firing count by (alertname, instance, agent, method) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="AcpdDown", instance="a"}', value: 1}]

  - name: no daemon at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="AcpdDown"}', value: 1}]}

  - name: a crash loop, and not an upgrade
    interval: 1m
    input_series:
      - &up {series: 'up{job="hermes-acpd", instance="a"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="hermes-acpd", instance="a"}', values: 1 2 3 4x5}
      - {series: 'process_start_time_seconds{job="hermes-acpd", instance="b"}', values: 1 2x7}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="AcpdRestarting", instance="a"}', value: 1}]}

  - name: an agent that crashes at each start, and not an idle one
    interval: 1m
    input_series:
      - *up
      - {series: 'acpd_agent_state{agent="hermes", state="down"}', values: 1 0 1 0 1 0 1 0}
      - {series: 'acpd_agent_state{agent="hermes", state="starting"}', values: 0 1 0 1 0 1 0 1}
      - {series: 'acpd_agent_state{agent="claude", state="down"}', values: 0x7}
      - {series: 'acpd_agent_state{agent="claude", state="idle"}', values: 1x7}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="AcpdAgentDown", agent="hermes"}', value: 1}]}

  - name: the first storage error and a later one, each for ten minutes
    interval: 1m
    input_series:
      - *up
      - {series: 'acpd_request_errors_total{instance="a", kind="storage"}', values: _x5 1x24 2x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: &storage [{labels: '{alertname="AcpdStorageFailing", instance="a"}', value: 1}]}
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 31m, exp_samples: *storage}

  - name: failing turns among many cancelled completions
    interval: 1m
    input_series:
      - *up
      - {series: 'acpd_requests_total{method="session/prompt"}', values: 0+10x30}
      - {series: 'acpd_request_errors_total{method="session/prompt", kind="model"}', values: 0+2x30}
      - {series: 'acpd_requests_total{method="code/completion"}', values: 0+1000x30}
      - {series: 'acpd_request_errors_total{method="code/completion", kind="cancelled"}', values: 0+800x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="AcpdCallsFailing", method="session/prompt"}', value: 1}]}

  - name: lasting overload, and not the refusals of one drain
    interval: 1m
    input_series:
      - *up
      - {series: 'acpd_request_errors_total{instance="a", kind="busy"}', values: 0+60x20}
      - {series: 'acpd_request_errors_total{instance="b", kind="busy"}', values: 0x10 300+300x1 600x7}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="AcpdOverloaded", instance="a"}', value: 1}]}

  - name: slow completions, until they are fast again
    interval: 1m
    input_series:
      - *up
      - {series: 'acpd_request_duration_seconds_bucket{method="code/completion", le="2.5"}', values: 0+80x20 1700+100x20}
      - {series: 'acpd_request_duration_seconds_bucket{method="code/completion", le="10"}', values: 0+100x41}
      - {series: 'acpd_request_duration_seconds_bucket{method="code/completion", le="+Inf"}', values: 0+100x41}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="AcpdCompletionSlow"}', value: 1}]}
      - {expr: *firing, eval_time: 35m, exp_samples: []}

  - name: connections near the limit
    interval: 1m
    input_series:
      - *up
      - {series: 'acpd_connections{instance="a"}', values: 950x9}
      - {series: 'acpd_connections{instance="b"}', values: 900x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="AcpdConnectionsNearLimit", instance="a"}', value: 1}]}
