{{- define "olm.monitoringMetadata" -}}
{{- $metadata := include "olm.metadata" . | fromYaml }}
{{- merge $metadata (dict "labels" (first .).Values.monitoring.labels) | toYaml }}
{{- end }}

{{- $servers := list "catalogd" "operator-controller" }}
{{- if include "olm.hasModels" . }}{{ $servers = append $servers "olm-models" }}{{ end }}
{{- range $server := $servers }}
{{- if $.Values.monitoring.serviceMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "olm.monitoringMetadata" (list $ $server $server) | nindent 2 }}
spec:
  # The alerts select by this job.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ $server }}
  endpoints:
    - port: metrics
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        serverName: {{ $server }}-service.{{ $.Values.namespace }}.svc
        ca:
          {{- if eq $.Values.certificates.provider "service-ca" }}
          configMap: {name: olmv1-ca, key: ca.crt}
          {{- else }}
          secret: {name: {{ include "olm.certificateSecret" (list $ $server) }}, key: ca.crt}
          {{- end }}
{{- end }}
{{- with $.Values.monitoring.scrapers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "olm.clusterMetadata" (list $ (printf "%s-metrics-readers" $server) $server) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $server }}-metrics-reader}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "olm.monitoringMetadata" (list . "olm" "olm") | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
{{- $metadata := include "olm.monitoringMetadata" (list . "olm-dashboard" "olm") | fromYaml }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge $metadata (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  olm.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
