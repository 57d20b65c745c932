# Prometheus rules for firn; see docs/monitoring.md. Each installation is one job, whose name starts
# with "firn". Its servers all report every table, so a table's rules take the largest over them.
groups:
  - name: firn-servers
    rules:
      - alert: FirnDown
        expr: up{job=~"firn.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          remedy: If /health answers, check the scraper's keys. If not, read the server's log.
      - alert: FirnReadOnly
        expr: firn_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses changes, as its database is older than its bucket."
          remedy: Stop the servers and run `firn recover`.
      - alert: FirnServerErrors
        expr: |
          sum by (job, instance) (rate(firn_requests_total{status=~"5..", status!="501"}[5m]))
            / sum by (job, instance) (rate(firn_requests_total{door!~"health|metrics"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."
          remedy: Its log has each cause, at level error.
      - alert: FirnCommitsFailing
        expr: sum by (job, instance) (rate(firn_commits_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Commits keep failing on {{ $labels.instance }}.
          remedy: Check its disk, the store and the database. Its log has each cause.
      - alert: FirnCommitsSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(firn_commit_duration_seconds_bucket[5m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One commit in 100 takes over 2.5 seconds on {{ $labels.instance }}.
          remedy: Check the latency of the store and the database, and look for tables with very many snapshots.
      - alert: FirnCommitsConflicting
        expr: |
          sum by (job) (rate(firn_commits_total{outcome="conflict"}[15m]))
            / sum by (job) (rate(firn_commits_total[15m])) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of commits lose to another."
          remedy: Commit less often, or set firn.commit.blind-appends=true where writers only append.

  - name: firn-tables
    rules:
      - alert: FirnTableDamaged
        expr: max by (job, bucket, table) (firn_table_problem{kind=~"integrity|unreadable"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} has files that cannot be read."
          remedy: Restore the files that `firn verify` names. Then run it again, and `firn maintain`.
      - alert: FirnCompactionFailing
        expr: max by (job, bucket, table) (firn_table_problem{kind="compaction"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Compaction of {{ $labels.table }} in {{ $labels.bucket }} fails.
          remedy: "`firn table jobs` has the error. Once it is mended, `firn maintain` tries again at once."
      - alert: FirnMaintenanceFailing
        expr: max by (job, bucket, table) (firn_table_problem{kind="maintenance"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Expiry, sweeping or other upkeep of {{ $labels.table }} in {{ $labels.bucket }} fails.
          remedy: "`firn table jobs` has the error. Once it is mended, `firn maintain` tries again at once."
      - alert: FirnBacklogGrowing
        expr: |
          max by (job, bucket, table) (firn_table_compaction_backlog_bytes) > 2 ^ 30
            > max by (job, bucket, table) (firn_table_compaction_backlog_bytes offset 1h)
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Compaction of {{ $labels.table }} in {{ $labels.bucket }} falls further behind.
          remedy: "`firn status` says what it waits for. If it runs all the time, add cores or a server."
      - alert: FirnChangesSlowingDown
        expr: max by (job, bucket, table) (firn_table_problem{kind=~"backlog|index"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} outruns its compaction, or its key index does not fit."
          remedy: "`firn status` says which. Add cores or a server, or raise --index-cache."
      - alert: FirnQualityFailing
        expr: max by (job, bucket, table) (firn_table_problem{kind="quality"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} fails its contract."
          remedy: "`firn contract check` names the check. Mend the rows, or roll back to `trusted`."
      - alert: FirnChangesRejected
        expr: max by (job, bucket, table) (firn_table_problem{kind="rejected_changes"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} differs from its source, as change events were rejected."
          remedy: Its quarantine has each event and the reason. Mend the cause, and run `firn table replay`.
      - alert: FirnRowsQuarantined
        expr: max by (job, bucket, table) (firn_table_problem{kind="quarantine"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} has bad rows in its quarantine."
          remedy: Mend the cause and run `firn table replay`, or delete the rows from the quarantine.
      - alert: FirnColumnsAwaitReview
        expr: max by (job, bucket, table) (firn_table_problem{kind="review"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} has new columns that read as null under masks by tag."
          remedy: Tag those that need a mask, and run `firn access review`.
      - alert: FirnTableStale
        expr: max by (job, bucket, table) (firn_table_problem{kind="stale"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} is less fresh than its contract says."
          remedy: Check its writer. `firn table history` shows the last commits.
      - alert: FirnWebhookFailing
        expr: max by (job, bucket, table) (firn_table_problem{kind="webhook"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook of {{ $labels.table }} in {{ $labels.bucket }} fails.
          remedy: "`firn status` has the error. Calls are repeated for about a day."
      - alert: FirnStreamFailing
        expr: max by (job, bucket, table) (firn_table_problem{kind="stream"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A stream into {{ $labels.table }} in {{ $labels.bucket }} fails.
          remedy: "`firn stream show` has the error. Mend it before the source removes its log or records."
      - alert: FirnStreamPausedByRollback
        expr: max by (job, bucket, table) (firn_table_problem{kind="paused"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A rollback has paused a stream into {{ $labels.table }} in {{ $labels.bucket }}.
          remedy: Run `firn stream resume`, with --from to leave out bad records, before Kafka removes any.
      - alert: FirnStreamLagging
        expr: max by (job, bucket, table) (firn_table_stream_lag_records) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} is {{ $value | humanize }} records behind Kafka."
          remedy: See in `firn stream list` whether the lag shrinks. If not, give the server more cores.
      - alert: FirnDatabaseStreamLagging
        expr: max by (job, bucket, table) (firn_table_stream_lag_seconds) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} is {{ $value | humanizeDuration }} behind its database."
          remedy: See in `firn stream list` whether the lag shrinks. If not, give the server more cores.
      - alert: FirnTableBehindSource
        expr: max by (job, bucket, table) (firn_table_problem{kind="behind"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} has not followed its database for an hour."
          remedy: "`firn stream show` says whether it is paused, or how far its copy has come."
      - alert: FirnTransactionLeftOpen
        expr: max by (job, bucket, table) (firn_table_problem{kind="transaction"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: An open SQL transaction holds old files of {{ $labels.table }} in {{ $labels.bucket }}.
          remedy: End it on the console's Sessions page.
      - alert: FirnSourceLogGrowing
        expr: max by (job, bucket, table) (firn_table_problem{kind="retained_log"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The database behind {{ $labels.table }} in {{ $labels.bucket }} keeps much log for its stream.
          remedy: Let the stream catch up, end the database's long transactions, or remove the stream.
      - alert: FirnFilesSetAside
        expr: max by (job, bucket, table) (firn_table_problem{kind="files"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A stream into {{ $labels.table }} in {{ $labels.bucket }} cannot load some files.
          remedy: "`firn stream show` names them. Mend them, or mend the table and resume the stream."
      - alert: FirnReplicationFailing
        expr: max by (job, bucket, table) (firn_table_problem{kind="replication"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Copying {{ $labels.table }} in {{ $labels.bucket }} to a replica fails.
          remedy: "`firn status` has the destination and the error."
      - alert: FirnReplicationLagging
        expr: max by (job, bucket, table) (firn_table_replication_lag_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of {{ $labels.table }} in {{ $labels.bucket }} is {{ $value | humanizeDuration }} behind.
          remedy: "`firn status` has each destination's state. Check the peer, and the bandwidth to it."
      - alert: FirnFollowingFailing
        expr: max by (job, bucket, table) (firn_table_problem{kind="import"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} in {{ $labels.bucket }} cannot follow its source."
          remedy: "`firn status` has the source and the error."
      - alert: FirnMirrorBehind
        expr: max by (job, bucket, table) (firn_table_problem{kind="mirror"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The Delta log of {{ $labels.table }} in {{ $labels.bucket }} is behind.
          remedy: "`firn status` says what holds it back."
