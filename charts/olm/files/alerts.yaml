# Prometheus rules. They expect the jobs "catalogd" and "operator-controller", as the chart's ServiceMonitors name them.
groups:
  - name: olm
    rules:
      - alert: OlmServerDown
        expr: absent(up{job="catalogd"} == 1) or absent(up{job="operator-controller"} == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A server of olm-rs has no replica that can be scraped.
          description: Installed operators keep running, but nothing is installed or upgraded. Look at the pods of both servers.
      - alert: OlmExtensionNotReady
        # Without the reason, so that a failure which changes its reason goes on counting.
        expr: >-
          max by (name) (olm_extension_condition{type="Ready", status!="True"})
          unless on (name) olm_extension_condition{reason="Paused"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Extension {{ $labels.name }} is not Ready.
          description: kubectl describe clusterextension {{ $labels.name }} says why.
      - alert: OlmExtensionStalled
        expr: >-
          max by (name) (olm_extension_condition{type="Stalled", status="True"})
          unless on (name) olm_extension_condition{reason="Paused"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Extension {{ $labels.name }} cannot go on by itself.
          description: kubectl describe clusterextension {{ $labels.name }} says what to change.
      - alert: OlmUpgradeWaiting
        expr: max by (name) (olm_extension_upgrade_available) == 1
        for: 7d
        labels: {severity: info}
        annotations:
          summary: An upgrade of {{ $labels.name }} has been held for a week.
          description: See status.availableUpgrade of the ClusterExtension.
      - alert: OlmModelStageStuck
        # A cluster that takes too long counts as failed, so this covers a stage that only drags on.
        expr: >-
          max by (name, stage) (olm_model_stage{state=~"Failed|Blocked"})
          unless on (name) olm_model_condition{reason="Paused"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A release of model {{ $labels.name }} is stuck at stage {{ $labels.stage }}.
          description: kubectl operator model status {{ $labels.name }} says which clusters hold it, and why.
      - alert: OlmCatalogFailing
        expr: sum(increase(controller_runtime_reconcile_errors_total{job="catalogd"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A catalog keeps failing to load.
          description: Its last good content stays served. kubectl describe clustercatalogs says which, and why.
      - alert: OlmCatalogRequestsFailing
        expr: >-
          sum(rate(catalogd_http_request_duration_seconds_count{code=~"5.."}[5m]))
          / sum(rate(catalogd_http_request_duration_seconds_count[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of catalog requests fail.
          description: A replica lacks a catalog, or the API server cannot check tokens. See catalogd's log.
      - alert: OlmReconcilerPanicked
        expr: sum by (job) (increase(controller_runtime_reconcile_panics_total{job=~"catalogd|operator-controller|olm-models"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A reconciler of {{ $labels.job }} has panicked.
          description: This is a bug. Please report it with the server's log.
