# For a Prometheus in the cluster that may list pods. The alerts and the dashboard expect this
# job's name, because kube-apiserver exports some of the same metrics.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: watchcache
    scrape_interval: 15s
    # For systemd, replace the rest with: static_configs: [{targets: ["127.0.0.1:9381"]}]
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_name, __meta_kubernetes_pod_container_port_name]
        regex: watchcache;metrics
        action: keep
      - source_labels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
        separator: /
        target_label: instance
