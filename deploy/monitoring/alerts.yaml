# Prometheus rules for Heeler's own health. They take each cluster's workers to be one job, named heeler or heeler-*.
groups:
  - name: heeler
    rules:
      - alert: HeelerAbsent
        expr: absent(up{job=~"heeler.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no Heeler to scrape.
      - alert: HeelerWorkerDown
        expr: up{job=~"heeler.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's token."
      - alert: HeelerNotReady
        expr: heeler_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."
      - alert: HeelerHasNoOwner
        expr: count by (job) (up{job=~"heeler.*"}) unless on (job) heeler_owner == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No worker of {{ $labels.job }} owns its cluster, so nothing is decided.
      - alert: HeelerIsBehind
        expr: min_over_time(max by (job, topic) (heeler_lag_records)[10m:1m]) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records or more have been waiting on {{ $labels.topic }}."
      - alert: HeelerIsSlow
        expr: histogram_quantile(0.99, sum by (job, agent, le) (rate(heeler_latency_seconds_bucket[10m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Records take over 30 s to reach {{ $labels.agent }}.
      - alert: HeelerShedsTelemetry
        expr: sum by (job) (increase(heeler_refused_total{kind="telemetry"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is overloaded and is turning telemetry away. Fault events still go in."
      - alert: HeelerRefusesFaultEvents
        expr: sum by (job) (increase(heeler_refused_total{kind="events"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} is so far behind that it turns fault events away. They wait in the collectors' spools."
      - alert: HeelerDiskIsFilling
        expr: predict_linear(heeler_disk_bytes{state="free"}[6h], 3 * 86400) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full in three days. Make room, or lower service.output_retention."
      - alert: HeelerHearsNothing
        expr: max by (job) (increase(heeler_records_total{topic="signals"}[15m])) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: No signal has reached {{ $labels.job }} for half an hour. Look at the collectors.
      - alert: HeelerSourceIsQuiet
        expr: heeler_source_quiet_nodes / heeler_source_nodes > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has gone quiet on {{ $value | humanizePercentage }} of its nodes."
      - alert: HeelerCannotReadItsInput
        expr: max by (job) (increase(heeler_dead_letters_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Over 100 records were set aside in 15 minutes. See heeler dead-letters.
      - alert: HeelerIsPaused
        expr: heeler_paused == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has been paused for four hours."
      - alert: HeelerHasQuarantined
        expr: max by (job) (heeler_quarantined) > 0
        labels: {severity: critical}
        annotations:
          summary: Heeler failed on an incident or a record, and set it aside. See heeler incidents.
