# promtool test rules alerts.test.yaml
# Each alert is quiet at first, then fires for the instance "bad", and never for "good".
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'apiserver_storage_consistency_checks_total{job="watchcache", instance="bad", status="failure"}'
        values: '0x9 1x100'
      - series: 'apiserver_storage_consistency_checks_total{job="watchcache", instance="good", status="error"}'
        values: '0+1x110'
      - series: 'apiserver_storage_consistency_checks_total{job="apiserver", instance="other", status="failure"}'
        values: '0+1x110'
    alert_rule_test:
      - {alertname: WatchcacheMismatch, eval_time: 9m, exp_alerts: []}
      - alertname: WatchcacheMismatch
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "The mirror differed from etcd within the last hour."}
      - {alertname: WatchcacheMismatch, eval_time: 75m, exp_alerts: []}
  - interval: 1m
    input_series:
      - series: 'up{job="watchcache", instance="bad"}'
        values: '1 0x10'
      - series: 'up{job="watchcache", instance="good"}'
        values: '1 0 0 1x10'
    alert_rule_test:
      - {alertname: WatchcacheDown, eval_time: 5m, exp_alerts: []}
      - alertname: WatchcacheDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: watchcache, instance: bad}
            exp_annotations: {summary: "The sidecar cannot be scraped."}
      - alertname: WatchcacheDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: watchcache}
            exp_annotations: {summary: "The sidecar cannot be scraped."}
  - interval: 1m
    input_series:
      - series: 'watchcache_ready{job="watchcache", instance="bad"}'
        values: '1 0x10'
      - series: 'watchcache_ready{job="watchcache", instance="good"}'
        values: '0 0 0 1x10'
    alert_rule_test:
      - {alertname: WatchcacheNotReady, eval_time: 5m, exp_alerts: []}
      - alertname: WatchcacheNotReady
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: watchcache, instance: bad}
            exp_annotations: {summary: "The sidecar has not been ready for five minutes."}
  - interval: 1m
    input_series:
      - series: 'watchcache_mirror_lag_seconds{job="watchcache", instance="bad"}'
        values: '1 15+60x10'
      - series: 'watchcache_mirror_lag_seconds{job="watchcache", instance="good"}'
        values: '1 19 1x10'
    alert_rule_test:
      - {alertname: WatchcacheLagging, eval_time: 3m, exp_alerts: []}
      - alertname: WatchcacheLagging
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: watchcache, instance: bad}
            exp_annotations: {summary: "The mirror keeps falling more than 10 s behind etcd."}
  - interval: 1m
    input_series:
      - series: 'apiserver_watchcache_consistent_read_total{job="watchcache", instance="bad", fallback="true"}'
        values: '0+10x20'
      - series: 'apiserver_watchcache_consistent_read_total{job="watchcache", instance="bad", fallback="false"}'
        values: '0+90x20'
      - series: 'apiserver_watchcache_consistent_read_total{job="watchcache", instance="good", fallback="true"}'
        values: '0+1x20'
      - series: 'apiserver_watchcache_consistent_read_total{job="watchcache", instance="good", fallback="false"}'
        values: '0+99x20'
    alert_rule_test:
      - {alertname: WatchcacheFallingBack, eval_time: 9m, exp_alerts: []}
      - alertname: WatchcacheFallingBack
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "Over 5% of consistent reads fall back to etcd."}
  - interval: 1m
    input_series:
      - series: 'watchcache_mirror_phase{job="watchcache", instance="bad", phase="overflowed"}'
        values: '0 0 1x5'
      - series: 'watchcache_mirror_phase{job="watchcache", instance="good", phase="ready"}'
        values: '1x7'
    alert_rule_test:
      - {alertname: WatchcacheOverflowed, eval_time: 1m, exp_alerts: []}
      - alertname: WatchcacheOverflowed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: watchcache, instance: bad, phase: overflowed}
            exp_annotations: {summary: "The mirror is past --max-mirror-size, so etcd answers every read."}
  - interval: 1m
    input_series:
      - series: 'watchcache_memory_bytes{job="watchcache", instance="bad", use="mirror"}'
        values: '85x20'
      - series: 'watchcache_memory_limit_bytes{job="watchcache", instance="bad", use="mirror"}'
        values: '100x20'
      - series: 'watchcache_memory_bytes{job="watchcache", instance="good", use="mirror"}'
        values: '75x20'
      - series: 'watchcache_memory_limit_bytes{job="watchcache", instance="good", use="mirror"}'
        values: '100x20'
      - series: 'watchcache_memory_bytes{job="watchcache", instance="good", use="history"}'
        values: '100x20'
      - series: 'watchcache_memory_limit_bytes{job="watchcache", instance="good", use="history"}'
        values: '100x20'
    alert_rule_test:
      - {alertname: WatchcacheNearlyFull, eval_time: 14m, exp_alerts: []}
      - alertname: WatchcacheNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: watchcache, instance: bad, use: mirror}
            exp_annotations: {summary: "The mirror is past 80% of --max-mirror-size."}
  - interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="watchcache", instance="bad"}'
        values: '0x50'
      - series: 'process_start_time_seconds{job="watchcache", instance="late"}'
        values: '0x50'
      - series: 'process_start_time_seconds{job="watchcache", instance="good"}'
        values: '0x50'
      - series: 'watchcache_last_check_timestamp_seconds{job="watchcache", instance="bad", status="error"}'
        values: '0+60x50'
      - series: 'watchcache_last_check_timestamp_seconds{job="watchcache", instance="late", status="success"}'
        values: '_x10 600x40'
      - series: 'watchcache_last_check_timestamp_seconds{job="watchcache", instance="good", status="success"}'
        values: '0+60x50'
    alert_rule_test:
      - {alertname: WatchcacheChecksStalled, eval_time: 29m, exp_alerts: []}
      - alertname: WatchcacheChecksStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "No digest round has finished for half an hour."}
      - alertname: WatchcacheChecksStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "No digest round has finished for half an hour."}
          - exp_labels: {severity: warning, instance: late}
            exp_annotations: {summary: "No digest round has finished for half an hour."}
  - interval: 1m
    input_series:
      - series: 'watchcache_apiserver_unreachable{job="watchcache", instance="bad"}'
        values: '0 1x9'
      - series: 'watchcache_apiserver_unreachable{job="watchcache", instance="good"}'
        values: '0 0 0 1 0x6'
      - series: 'watchcache_local_decisions_suspended{job="watchcache", instance="bad"}'
        values: '0 0 0 1x7'
      - series: 'watchcache_local_decisions_suspended{job="watchcache", instance="good"}'
        values: '0x10'
    alert_rule_test:
      - {alertname: WatchcacheApiserverUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: WatchcacheApiserverUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: watchcache, instance: bad}
            exp_annotations: {summary: "The sidecar cannot reach kube-apiserver, so writes and reviews fail."}
      - {alertname: WatchcacheAccessDisagreement, eval_time: 2m, exp_alerts: []}
      - alertname: WatchcacheAccessDisagreement
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: watchcache, instance: bad}
            exp_annotations: {summary: "kube-apiserver disagreed with an access decision that was made from the mirror."}
  - interval: 1m
    input_series:
      - series: 'watchcache_objects_with_unknown_fields{job="watchcache", instance="bad"}'
        values: '3x20'
      - series: 'watchcache_objects_with_unknown_fields{job="watchcache", instance="good"}'
        values: '0x20'
    alert_rule_test:
      - {alertname: WatchcacheUnknownFields, eval_time: 14m, exp_alerts: []}
      - alertname: WatchcacheUnknownFields
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: watchcache, instance: bad}
            exp_annotations: {summary: "JSON replies lack fields that are newer than this sidecar."}
  - interval: 1m
    input_series:
      - series: 'watchcache_unreadable_objects{job="watchcache", instance="bad", resource="pods"}'
        values: '1x20'
      - series: 'watchcache_unreadable_objects{job="watchcache", instance="good", resource="secrets"}'
        values: '9x20'
    alert_rule_test:
      - {alertname: WatchcacheUnreadableObjects, eval_time: 14m, exp_alerts: []}
      - alertname: WatchcacheUnreadableObjects
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: watchcache, instance: bad, resource: pods}
            exp_annotations: {summary: "Reads fail on stored values that cannot be decoded."}
  - interval: 1m
    input_series:
      - series: 'watchcache_limited_total{job="watchcache", instance="bad", limit="lists"}'
        values: '0+5x20'
      - series: 'watchcache_limited_total{job="watchcache", instance="good", limit="lists"}'
        values: '0 50x20'
    alert_rule_test:
      - {alertname: WatchcacheAtLimit, eval_time: 14m, exp_alerts: []}
      - alertname: WatchcacheAtLimit
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, limit: lists}
            exp_annotations: {summary: "Clients keep being refused or dropped at a limit."}

  - interval: 1m
    input_series:
      - series: 'watchcache_audit_events_lost_total{job="watchcache", instance="bad"}'
        values: '0x5 3x80'
      - series: 'watchcache_audit_events_lost_total{job="watchcache", instance="good"}'
        values: '0x85'
    alert_rule_test:
      - alertname: WatchcacheAuditEventsLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: watchcache, instance: bad}
            exp_annotations: {summary: "The audit log lost events within the last hour."}
      - {alertname: WatchcacheAuditEventsLost, eval_time: 80m, exp_alerts: []}
