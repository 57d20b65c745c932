# promtool test rules monitoring/alerts_test.yml
# The servers a and b share their tables. Each case has series that must fire, and some that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a server is down, or read-only
    interval: 1m
    input_series:
      - {series: 'up{job="firn", instance="a"}', values: 0x5}
      - {series: 'up{job="firn", instance="b"}', values: 1x5}
      - {series: 'up{job="other", instance="c"}', values: 0x5}
      - {series: 'firn_writable{job="firn", instance="b"}', values: 1 0x4}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnDown", alertstate="firing", severity="critical", job="firn", instance="a"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnReadOnly", alertstate="firing", severity="critical", job="firn", instance="b"}', value: 1}
  - name: errors count, but for what is not implemented, and probes do not dilute them
    interval: 1m
    input_series:
      - {series: 'firn_requests_total{job="firn", instance="a", door="s3", status="200"}', values: 0+90x20}
      - {series: 'firn_requests_total{job="firn", instance="a", door="s3", status="503"}', values: 0+10x20}
      - {series: 'firn_requests_total{job="firn", instance="a", door="health", status="200"}', values: 0+1000x20}
      - {series: 'firn_requests_total{job="firn", instance="b", door="s3", status="200"}', values: 0+90x20}
      - {series: 'firn_requests_total{job="firn", instance="b", door="s3", status="500"}', values: 0+1x20}
      - {series: 'firn_requests_total{job="firn", instance="b", door="s3", status="501"}', values: 0+50x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnServerErrors", alertstate="firing", severity="critical", job="firn", instance="a"}', value: 1}
  - name: commits keep failing on one server, and failed once on the other
    interval: 1m
    input_series:
      - {series: 'firn_commits_total{job="firn", instance="a", outcome="failed"}', values: 0+1x20}
      - {series: 'firn_commits_total{job="firn", instance="b", outcome="failed"}', values: 0 1x19}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnCommitsFailing", alertstate="firing", severity="critical", job="firn", instance="a"}', value: 1}
  - name: commits are slow on one server
    interval: 1m
    input_series:
      - {series: 'firn_commit_duration_seconds_bucket{job="firn", instance="a", le="2.5"}', values: 0+90x20}
      - {series: 'firn_commit_duration_seconds_bucket{job="firn", instance="a", le="5"}', values: 0+100x20}
      - {series: 'firn_commit_duration_seconds_bucket{job="firn", instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'firn_commit_duration_seconds_bucket{job="firn", instance="b", le="2.5"}', values: 0+100x20}
      - {series: 'firn_commit_duration_seconds_bucket{job="firn", instance="b", le="5"}', values: 0+100x20}
      - {series: 'firn_commit_duration_seconds_bucket{job="firn", instance="b", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnCommitsSlow", alertstate="firing", severity="warning", job="firn", instance="a"}', value: 1}
  - name: conflicts are counted over all servers
    interval: 1m
    input_series:
      - {series: 'firn_commits_total{job="firn", instance="a", outcome="conflict"}', values: 0+5x40 200x20}
      - {series: 'firn_commits_total{job="firn", instance="b", outcome="committed"}', values: 0+10x60}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 35m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnCommitsConflicting", alertstate="firing", severity="warning", job="firn"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 50m
        exp_samples: []
  - name: each kind of problem has its alert
    interval: 1m
    input_series:
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.integrity", kind="integrity"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.unreadable", kind="unreadable"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.quality", kind="quality"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.stale", kind="stale"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.stream", kind="stream"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.paused", kind="paused"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.quarantine", kind="quarantine"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.rejected_changes", kind="rejected_changes"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.compaction", kind="compaction"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.replication", kind="replication"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.import", kind="import"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.mirror", kind="mirror"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.maintenance", kind="maintenance"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.webhook", kind="webhook"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.review", kind="review"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.backlog", kind="backlog"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.index", kind="index"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.transaction", kind="transaction"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.behind", kind="behind"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.log", kind="retained_log"}', values: 1x61}
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.files", kind="files"}', values: 1x61}
      - {series: 'firn_table_stream_lag_seconds{job="firn", instance="a", bucket="default", table="s.late"}', values: 400x61}
      - {series: 'firn_table_stream_lag_seconds{job="firn", instance="a", bucket="default", table="s.fresh"}', values: 1x61}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 61m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnTableDamaged", alertstate="firing", severity="critical", job="firn", bucket="default", table="s.integrity"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnTableDamaged", alertstate="firing", severity="critical", job="firn", bucket="default", table="s.unreadable"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnQualityFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.quality"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnTableStale", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.stale"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnStreamFailing", alertstate="firing", severity="critical", job="firn", bucket="default", table="s.stream"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnStreamPausedByRollback", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.paused"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnRowsQuarantined", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.quarantine"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnChangesRejected", alertstate="firing", severity="critical", job="firn", bucket="default", table="s.rejected_changes"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnCompactionFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.compaction"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnReplicationFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.replication"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnFollowingFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.import"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnMirrorBehind", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.mirror"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnMaintenanceFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.maintenance"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnWebhookFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.webhook"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnColumnsAwaitReview", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.review"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnChangesSlowingDown", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.backlog"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnChangesSlowingDown", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.index"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnTransactionLeftOpen", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.transaction"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnTableBehindSource", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.behind"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnSourceLogGrowing", alertstate="firing", severity="critical", job="firn", bucket="default", table="s.log"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnFilesSetAside", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.files"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnDatabaseStreamLagging", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.late"}', value: 1}
  - name: two servers give one alert, which outlasts either and ends with the problem
    interval: 1m
    input_series:
      - {series: 'firn_table_problem{job="firn", instance="a", bucket="default", table="s.t", kind="compaction"}', values: 1x17 stale}
      - {series: 'firn_table_problem{job="firn", instance="b", bucket="default", table="s.t", kind="compaction"}', values: 1x20 stale}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnCompactionFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.t"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 19m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnCompactionFailing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.t"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 22m
        exp_samples: []
  - name: only a large backlog that grows fires
    interval: 1m
    input_series:
      - {series: 'firn_table_compaction_backlog_bytes{job="firn", instance="a", bucket="default", table="s.grows"}', values: 2e9+1e7x200}
      - {series: 'firn_table_compaction_backlog_bytes{job="firn", instance="b", bucket="default", table="s.grows"}', values: 2e9+1e7x200}
      - {series: 'firn_table_compaction_backlog_bytes{job="firn", instance="a", bucket="default", table="s.shrinks"}', values: 9e9-1e7x200}
      - {series: 'firn_table_compaction_backlog_bytes{job="firn", instance="a", bucket="default", table="s.small"}', values: 0+1e6x200}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 170m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 190m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnBacklogGrowing", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.grows"}', value: 1}
  - name: lag is not added up over servers
    interval: 1m
    input_series:
      - {series: 'firn_table_stream_lag_records{job="firn", instance="a", bucket="default", table="s.far"}', values: 200000x25}
      - {series: 'firn_table_replication_lag_seconds{job="firn", instance="a", bucket="default", table="s.far"}', values: 0+60x25}
      - {series: 'firn_table_stream_lag_records{job="firn", instance="a", bucket="default", table="s.near"}', values: 60000x25}
      - {series: 'firn_table_stream_lag_records{job="firn", instance="b", bucket="default", table="s.near"}', values: 60000x25}
      - {series: 'firn_table_replication_lag_seconds{job="firn", instance="a", bucket="default", table="s.near"}', values: 600x25}
      - {series: 'firn_table_replication_lag_seconds{job="firn", instance="b", bucket="default", table="s.near"}', values: 600x25}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - {labels: 'ALERTS{alertname="FirnStreamLagging", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.far"}', value: 1}
          - {labels: 'ALERTS{alertname="FirnReplicationLagging", alertstate="firing", severity="warning", job="firn", bucket="default", table="s.far"}', value: 1}
    alert_rule_test:
      - alertname: FirnReplicationLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: firn, bucket: default, table: s.far}
            exp_annotations:
              summary: A replica of s.far in default is 25m 0s behind.
              remedy: "`firn status` has each destination's state. Check the peer, and the bandwidth to it."
