# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a takeover is no alarm, and a namespace with no leader is
    interval: 1m
    input_series:
      - {series: 'weir_leading{job="weir", instance="a"}', values: 1 1 0 0 0 0 0 0}
      - {series: 'weir_leading{job="weir", instance="b"}', values: 0 0 1 1 0 0 0 0}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 3m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="WeirNoLeader"}', value: 1}]
  - name: one unknown outcome is an alarm
    interval: 1m
    input_series:
      - {series: 'weir_events_total{job="weir", type="step.unresolved"}', values: 0 0 1 1}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="WeirWriteUnresolved"}', value: 1}]
