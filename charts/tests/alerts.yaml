# promtool test rules charts/tests/alerts.yaml
rule_files: [../olm/files/alerts.yaml]
tests:
  - name: a healthy installation, with one replica down and one extension paused, is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="catalogd", pod="a"}', values: 1x60}
      - {series: 'up{job="catalogd", pod="b"}', values: 0x60}
      - {series: 'up{job="operator-controller"}', values: 1x60}
      - {series: 'olm_extension_condition{name="a", type="Ready", status="True", reason="Succeeded"}', values: 1x60}
      - {series: 'olm_extension_condition{name="b", type="Ready", status="False", reason="Paused"}', values: 1x60}
      - {series: 'olm_extension_upgrade_available{name="a"}', values: 0x60}
      - {series: 'olm_model_stage{name="m", stage="rest", state="AwaitingApproval"}', values: 1x60}
      - {series: 'controller_runtime_reconcile_errors_total{job="catalogd"}', values: 3x60}
      - {series: 'catalogd_http_request_duration_seconds_count{code="200"}', values: 0+100x60}
      - {series: 'catalogd_http_request_duration_seconds_count{code="503"}', values: 0+1x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}
  - name: each failure fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="catalogd"}', values: 1x60}
      - {series: 'olm_extension_condition{name="a", type="Ready", status="False", reason="Retrying"}', values: 1x40}
      - {series: 'olm_extension_condition{name="a", type="Ready", status="False", reason="Blocked"}', values: _x40 1x20}
      - {series: 'olm_extension_condition{name="a", type="Stalled", status="True", reason="Blocked"}', values: _x40 1x20}
      - {series: 'olm_extension_upgrade_available{name="a"}', values: 1x60}
      - {series: 'olm_model_stage{name="m", stage="canary", state="Failed"}', values: 1x60}
      - {series: 'controller_runtime_reconcile_errors_total{job="catalogd"}', values: 0+1x60}
      - {series: 'controller_runtime_reconcile_panics_total{job="catalogd"}', values: 0x55 1x5}
      - {series: 'catalogd_http_request_duration_seconds_count{code="200"}', values: 0+100x60}
      - {series: 'catalogd_http_request_duration_seconds_count{code="503"}', values: 0+10x60}
    promql_expr_test:
      - expr: count by (alertname, alertstate) (ALERTS)
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="OlmServerDown", alertstate="firing"}', value: 1}
          - {labels: '{alertname="OlmExtensionNotReady", alertstate="firing"}', value: 1}
          - {labels: '{alertname="OlmExtensionStalled", alertstate="firing"}', value: 1}
          - {labels: '{alertname="OlmUpgradeWaiting", alertstate="pending"}', value: 1}
          - {labels: '{alertname="OlmModelStageStuck", alertstate="firing"}', value: 1}
          - {labels: '{alertname="OlmCatalogFailing", alertstate="firing"}', value: 1}
          - {labels: '{alertname="OlmCatalogRequestsFailing", alertstate="firing"}', value: 1}
          - {labels: '{alertname="OlmReconcilerPanicked", alertstate="firing"}', value: 1}
