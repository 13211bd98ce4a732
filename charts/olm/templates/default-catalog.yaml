{{- with .Values.defaultCatalog }}
{{- if .enabled }}
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata:
  name: {{ quote .name }}
  labels:
    # With it, the label webhook need not be up yet.
    olm.operatorframework.io/metadata.name: {{ quote .name }}
    app.kubernetes.io/managed-by: {{ $.Release.Service }}
  annotations:
    # Its finalizer would outlive catalogd.
    helm.sh/resource-policy: keep
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
    {{- if not ($.Capabilities.APIVersions.Has "olm.operatorframework.io/v1/ClusterCatalog") }}
    # Only a hook can come after its own CRD. The marks above let the next upgrade adopt it.
    helm.sh/hook: post-install
    {{- end }}
spec:
  source:
    type: Image
    image:
      ref: {{ quote .image }}
      {{- if and .pollIntervalMinutes (not (contains "@" .image)) }}
      pollIntervalMinutes: {{ .pollIntervalMinutes }}
      {{- end }}
{{- end }}
{{- end }}
