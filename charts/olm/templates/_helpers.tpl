{{/* Name, namespace and labels. Takes (list $ NAME COMPONENT). */}}
{{- define "olm.metadata" -}}
{{ include "olm.clusterMetadata" . }}
namespace: {{ (first .).Values.namespace | quote }}
{{- end }}

{{/* The same for a cluster-scoped object. */}}
{{- define "olm.clusterMetadata" -}}
name: {{ index . 1 }}
labels:
  app.kubernetes.io/part-of: olm
  app.kubernetes.io/name: {{ index . 2 }}
{{- end }}

{{/* The Secret with a server's certificate. Takes (list $ COMPONENT).
Each provider has its own, so that two never write to one while the provider changes. */}}
{{- define "olm.certificateSecret" -}}
{{- $names := dict
  "built-in" (dict "catalogd" "catalogd-tls" "operator-controller" "operator-controller-tls" "olm-models" "olm-models-tls")
  "cert-manager" (dict "catalogd" "catalogd-service-cert-git-version" "operator-controller" "operator-controller-cert" "olm-models" "olm-models-cert")
  "service-ca" (dict "catalogd" "catalogserver-cert" "operator-controller" "operator-controller-cert" "olm-models" "olm-models-cert") }}
{{- index $names (first .).Values.certificates.provider (last .) }}
{{- end }}

{{/* The names of a server's certificate, joined by commas. Takes (list $ COMPONENT).
Loopback is there for port-forwarding. */}}
{{- define "olm.certificateNames" -}}
{{- $values := (first .).Values }}
{{- $service := printf "%s-service.%s.svc" (last .) $values.namespace }}
{{- $names := list $service (printf "%s.%s" $service $values.clusterDomain) "localhost" "127.0.0.1" }}
{{- if eq (last .) "catalogd" }}
{{- $names = concat $names $values.certificates.extraNames }}
{{- range list $values.expose.ingress $values.expose.gateway $values.expose.route }}
{{- if and .enabled .host }}{{ $names = append $names .host }}{{ end }}
{{- end }}
{{- end }}
{{- $names | uniq | join "," }}
{{- end }}

{{/* A binding of a ServiceAccount to a role. Takes (list $ NAME COMPONENT ROLE_KIND ROLE ACCOUNT). */}}
{{- define "olm.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 3 }}Binding
metadata:
  {{- include (ternary "olm.metadata" "olm.clusterMetadata" (eq (index . 3) "Role")) . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 3 }}, name: {{ index . 4 }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 5 }}, namespace: {{ (first .).Values.namespace | quote }}}
{{- end }}

{{/* Not empty if the hub runs. A release that is upgraded with --reuse-values has no values for it. */}}
{{- define "olm.hasModels" -}}
{{- if (.Values.models | default dict).enabled }}true{{ end }}
{{- end }}
