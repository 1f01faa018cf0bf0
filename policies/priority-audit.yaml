# yaml-language-server: $schema=policy.schema.json
# Report cluster add-ons that lack a critical priority class. Nothing is evicted.
# AuditAddOnPriority takes this list wherever it is given none.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: priority-audit
    pluginConfig:
      - name: AuditAddOnPriority
        args:
          addOns:
            - name: DNS
              priorityClass: system-cluster-critical
              patterns: [coredns, kube-dns, rke2-coredns-rke2-coredns]
            - name: DNS autoscaler
              priorityClass: system-cluster-critical
              patterns: ["*dns-autoscaler", dns-horizontal-autoscaler]
            - name: metrics-server
              priorityClass: system-cluster-critical
              patterns: [metrics-server, metrics-server-v*, "*-metrics-server"]
            - name: monitoring
              priorityClass: system-cluster-critical
              patterns:
                - heapster*
                - monitoring-influxdb-grafana*
                - "*kube-state-metrics"
                - "*prometheus-adapter"
                - prometheus
                - prometheus-k8s
                - prometheus-server
                - event-exporter*
            - name: dashboard
              priorityClass: system-cluster-critical
              patterns: [kubernetes-dashboard*]
            - name: kube-proxy
              priorityClass: system-node-critical
              patterns: [kube-proxy, kube-proxy-*]
            - name: CNI agent
              priorityClass: system-node-critical
              patterns:
                - antrea-agent
                - aws-node
                - azure-cns
                - calico-node
                - canal
                - cilium
                - kindnet
                - kube-flannel*
                - kube-multus*
                - kube-router
                - ovnkube-node
                - weave-net
            - name: log agent
              priorityClass: system-node-critical
              patterns: [fluentd*, "*fluent-bit", fluentbit*, "*filebeat", "*promtail"]
            - name: ip-masq-agent
              priorityClass: system-node-critical
              patterns: ["*ip-masq-agent"]
            - name: device plugin
              priorityClass: system-node-critical
              patterns: ["*device-plugin*"]
            - name: metadata proxy
              priorityClass: system-node-critical
              patterns: [metadata-proxy*, gke-metadata-server]
    plugins:
      deschedule:
        enabled: [AuditAddOnPriority]
