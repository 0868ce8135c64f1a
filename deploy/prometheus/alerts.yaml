# docs/operations.md says what to do about each.
groups:
  - name: watchcache
    rules:
      - alert: WatchcacheMismatch
        expr: sum by (instance) (increase(apiserver_storage_consistency_checks_total{job="watchcache", status="failure"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: The mirror differed from etcd within the last hour.
      - alert: WatchcacheDown
        expr: up{job="watchcache"} == 0 or absent(up{job="watchcache"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The sidecar cannot be scraped.
      - alert: WatchcacheNotReady
        expr: watchcache_ready{job="watchcache"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sidecar has not been ready for five minutes.
      - alert: WatchcacheApiserverUnreachable
        expr: watchcache_apiserver_unreachable{job="watchcache"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The sidecar cannot reach kube-apiserver, so writes and reviews fail.
      - alert: WatchcacheAccessDisagreement
        expr: watchcache_local_decisions_suspended{job="watchcache"} == 1
        labels: {severity: critical}
        annotations:
          summary: kube-apiserver disagreed with an access decision that was made from the mirror.
      # Lag drops to zero each time the mirror catches up, which would reset a plain threshold.
      - alert: WatchcacheLagging
        expr: max_over_time(watchcache_mirror_lag_seconds{job="watchcache"}[1m]) > 10
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: The mirror keeps falling more than 10 s behind etcd.
      - alert: WatchcacheFallingBack
        expr: |
          sum by (instance) (rate(apiserver_watchcache_consistent_read_total{job="watchcache", fallback="true"}[5m]))
            / sum by (instance) (rate(apiserver_watchcache_consistent_read_total{job="watchcache"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of consistent reads fall back to etcd.
      - alert: WatchcacheOverflowed
        expr: watchcache_mirror_phase{job="watchcache", phase="overflowed"} == 1
        labels: {severity: critical}
        annotations:
          summary: The mirror is past --max-mirror-size, so etcd answers every read.
      - alert: WatchcacheNearlyFull
        expr: watchcache_memory_bytes{job="watchcache", use="mirror"} / watchcache_memory_limit_bytes > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The mirror is past 80% of --max-mirror-size.
      # Before the first round finishes, the time counts from the start of the process.
      - alert: WatchcacheChecksStalled
        expr: |
          time() - (
            max by (instance) (watchcache_last_check_timestamp_seconds{job="watchcache", status=~"success|failure"})
            or max by (instance) (process_start_time_seconds{job="watchcache"})
          ) > 1800
        labels: {severity: warning}
        annotations:
          summary: No digest round has finished for half an hour.
      - alert: WatchcacheUnknownFields
        expr: watchcache_objects_with_unknown_fields{job="watchcache"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: JSON replies lack fields that are newer than this sidecar.
      # Secrets are commonly encrypted at rest, and so unreadable by design.
      - alert: WatchcacheUnreadableObjects
        expr: watchcache_unreadable_objects{job="watchcache", resource!="secrets"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reads fail on stored values that cannot be decoded.
      - alert: WatchcacheAtLimit
        expr: sum by (instance, limit) (rate(watchcache_limited_total{job="watchcache"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clients keep being refused or dropped at a limit.
      - alert: WatchcacheAuditEventsLost
        expr: increase(watchcache_audit_events_lost_total{job="watchcache"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The audit log lost events within the last hour.
