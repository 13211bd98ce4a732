{{- $name := "operator-controller" }}
{{- $args := list
  (printf "--certificate-provider=%s" .Values.certificates.provider)
  "--catalogd-cas-dir=/var/run/olm/catalogd-ca"
  "--catalogd-token-file=/var/run/olm/catalogd-token/token"
  "--helm-socket=/var/run/helm/socket" }}
{{- if or .Values.defaults.images .Values.defaults.patches }}
{{- /* The kubelet would expand $(NAME) in an argument. */}}
{{- $args = append $args (printf "--defaults=%s" (toJson .Values.defaults | replace "$" "$$")) }}
{{- end }}
{{- $token := dict "serviceAccountToken" (dict "audience" "catalogd" "path" "token") }}
{{- /* catalogd creates olmv1-ca. The kubelet retries a missing ConfigMap at once, whereas
an optional or empty one would stay empty in the pod for a minute. */}}
{{- $volumes := list
  (dict "name" "catalogd-ca" "configMap" (dict "name" "olmv1-ca"))
  (dict "name" "catalogd-token" "projected" (dict "sources" (list $token))) }}
{{- include "olm.server" (dict "root" . "name" $name "settings" .Values.controller "args" $args "ports" (dict "metrics" 8443) "volumes" $volumes "rendersCharts" true) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "olm.metadata" (list . "operator-controller-service" $name) | nindent 2 }}
  {{- if eq .Values.certificates.provider "service-ca" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "olm.certificateSecret" (list . $name) }}
  {{- end }}
spec:
  selector:
    app.kubernetes.io/name: {{ $name }}
  ports:
    - {name: metrics, port: 8443, targetPort: 8443, protocol: TCP}
---
{{ include "olm.binding" (list . "operator-controller-cluster-admin-rolebinding" $name "ClusterRole" "cluster-admin" "operator-controller-controller-manager") }}
