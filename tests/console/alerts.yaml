# For `promtool test rules`.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="heeler", instance="a"}', values: 1x300}
      - {series: 'up{job="heeler", instance="b"}', values: 1x300}
      - {series: 'heeler_owner{job="heeler", instance="a"}', values: 1x100 0x200}
      - {series: 'heeler_owner{job="heeler", instance="b"}', values: 0x102 1x198}
      - {series: 'heeler_ready{job="heeler", instance="a"}', values: 0 0 1x298}
      - {series: 'heeler_paused{job="heeler", instance="a"}', values: 0x10 1x60 0x230}
      - {series: 'heeler_lag_records{job="heeler", topic="inbox"}', values: 0x50 90000x3 0x247}
      - {series: 'heeler_records_total{job="heeler", topic="signals"}', values: 0+10x300}
      - {series: 'heeler_dead_letters_total{job="heeler"}', values: 0+1x300}
      - {series: 'heeler_source_nodes{job="heeler", source="dcgm"}', values: 100x300}
      - {series: 'heeler_source_quiet_nodes{job="heeler", source="dcgm"}', values: 2x300}
      - {series: 'heeler_refused_total{job="heeler", kind="telemetry"}', values: 0x50 9x250}
      - {series: 'heeler_refused_total{job="heeler", kind="events"}', values: 0x300}
      - {series: 'heeler_disk_bytes{job="heeler", state="free"}', values: 1000000-10x300}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[5h])', eval_time: 5h, exp_samples: []}

  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="heeler", instance="a"}', values: 0x300}
      - {series: 'heeler_ready{job="heeler", instance="b"}', values: 0x300}
      - {series: 'heeler_owner{job="heeler", instance="b"}', values: 0x300}
      - {series: 'heeler_paused{job="heeler", instance="b"}', values: 1x300}
      - {series: 'heeler_quarantined{job="heeler", instance="b"}', values: 1x300}
      - {series: 'heeler_lag_records{job="heeler", topic="inbox"}', values: 5000x300}
      - {series: 'heeler_latency_seconds_bucket{job="heeler", agent="owner", le="30"}', values: 0x300}
      - {series: 'heeler_latency_seconds_bucket{job="heeler", agent="owner", le="60"}', values: 0+5x300}
      - {series: 'heeler_latency_seconds_bucket{job="heeler", agent="owner", le="+Inf"}', values: 0+5x300}
      - {series: 'heeler_records_total{job="heeler", topic="signals"}', values: 7x300}
      - {series: 'heeler_dead_letters_total{job="heeler"}', values: 0+50x300}
      - {series: 'heeler_source_nodes{job="heeler", source="dcgm"}', values: 100x300}
      - {series: 'heeler_source_quiet_nodes{job="heeler", source="dcgm"}', values: 40x300}
      - {series: 'heeler_refused_total{job="heeler", kind="telemetry"}', values: 0+9x300}
      - {series: 'heeler_refused_total{job="heeler", kind="events"}', values: 0+1x300}
      - {series: 'heeler_disk_bytes{job="heeler", state="free"}', values: 1000000-1000x300}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - {labels: '{alertname="HeelerWorkerDown"}', value: 1}
          - {labels: '{alertname="HeelerNotReady"}', value: 1}
          - {labels: '{alertname="HeelerHasNoOwner"}', value: 1}
          - {labels: '{alertname="HeelerIsBehind"}', value: 1}
          - {labels: '{alertname="HeelerIsSlow"}', value: 1}
          - {labels: '{alertname="HeelerShedsTelemetry"}', value: 1}
          - {labels: '{alertname="HeelerRefusesFaultEvents"}', value: 1}
          - {labels: '{alertname="HeelerDiskIsFilling"}', value: 1}
          - {labels: '{alertname="HeelerHearsNothing"}', value: 1}
          - {labels: '{alertname="HeelerSourceIsQuiet"}', value: 1}
          - {labels: '{alertname="HeelerCannotReadItsInput"}', value: 1}
          - {labels: '{alertname="HeelerIsPaused"}', value: 1}
          - {labels: '{alertname="HeelerHasQuarantined"}', value: 1}

  - name: a service that is not scraped at all is missed
    alert_rule_test:
      - alertname: HeelerAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus has no Heeler to scrape.}
