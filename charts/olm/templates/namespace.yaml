{{- $level := (.Values.openshift).nodeSettings | default false | ternary "privileged" "restricted" }}
{{- if ne .Release.Namespace .Values.namespace }}
# Kept on uninstall: its Secrets hold the objects of every installed extension.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.namespace | quote }}
  labels:
    app.kubernetes.io/part-of: olm
    pod-security.kubernetes.io/enforce: {{ $level }}
    pod-security.kubernetes.io/warn: {{ $level }}
    pod-security.kubernetes.io/audit: {{ $level }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
{{- if .Values.networkPolicies }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "olm.metadata" (list . "default-deny-all-traffic" "olm") | nindent 2 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
{{- end }}
{{- if or .Values.pull.registriesConf .Values.pull.policyJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "olm.metadata" (list . "olmv1-containers" "olm") | nindent 2 }}
data:
  {{- with .Values.pull.registriesConf }}
  registries.conf: {{ quote . }}
  {{- end }}
  {{- with .Values.pull.policyJson }}
  policy.json: {{ quote . }}
  {{- end }}
{{- end }}
