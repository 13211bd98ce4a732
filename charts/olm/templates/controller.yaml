{{- $name := "operator-controller" }}
{{- $args := list
  (printf "--certificate-provider=%s" .Values.certificates.provider)
  "--reconcile=extensions"
  "--helm-socket=/var/run/helm/socket" }}
{{- if or .Values.defaults.images .Values.defaults.patches }}
{{- /* The kubelet would expand $(NAME) in an argument. */}}
{{- $args = append $args (printf "--defaults=%s" (toJson .Values.defaults | replace "$" "$$")) }}
{{- end }}
{{- include "olm.controller" (dict "root" . "name" $name "settings" .Values.controller "args" $args "rendersCharts" true) }}
---
{{ include "olm.binding" (list . "operator-controller-cluster-admin-rolebinding" $name "ClusterRole" "cluster-admin" "operator-controller-controller-manager") }}
