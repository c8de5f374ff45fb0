# Prometheus rules. Each namespace is one scrape job, whose name starts with "weir".
groups:
  - name: weir
    rules:
      - alert: WeirWorkerDown
        expr: up{job=~"weir.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's key."
      - alert: WeirNoLeader
        expr: max by (job) (weir_leading) == 0 or max by (job) (up{job=~"weir.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker leads the log, so nothing moves. Look at the workers' logs and at the broker.
      - alert: WeirStreamUnreachable
        expr: weir_stream_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The broker does not answer {{ $labels.instance }} for the {{ $labels.stream }} stream."
      - alert: WeirEffectsPaused
        expr: max by (job) (weir_effects_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The log was restored, and nothing runs until `weir resume`.
      - alert: WeirSlowCommits
        expr: histogram_quantile(0.99, sum by (job, le) (rate(weir_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Every request waits for a commit, and those are slow. Look at the broker's disk and network.
      - alert: WeirRefusingRequests
        expr: sum by (job) (rate(weir_refusals_total{status=~"5.."}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests get 5xx. The namespace is overloaded, or keeps losing its leader.
      - alert: WeirNearRunLimit
        expr: max by (job) (weir_unfinished_runs) > 200000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: At 250,000 unfinished runs, new ones are refused. See what they wait for.
      - alert: WeirFeedBehind
        expr: weir_feed_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Subscribers on NATS get events more than a minute late.
      - alert: WeirInboxBehind
        expr: max by (job) (weir_inbox_unread) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Commands on NATS arrive faster than they take effect.
      - alert: WeirToolFailing
        expr: sum by (job, tool, outcome) (rate(weir_call_faults_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls of {{ $labels.tool }} keep ending as {{ $labels.outcome }}."
      - alert: WeirWriteUnresolved
        expr: sum by (job) (increase(weir_events_total{type="step.unresolved"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A write's outcome is unknown, and its run waits for `weir resolve`.
      - alert: WeirRunParked
        expr: sum by (job) (increase(weir_events_total{type="run.parked"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A run met a fault in weir. Fork or cancel it, and report its `run.parked` event.
      - alert: WeirTracesNotSent
        expr: sum by (job) (rate(weir_trace_export_faults_total[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The receiver of traces is away or refuses them. Those older than an hour are dropped.
