{{- /* These are templates so that an upgrade updates them, which Helm never does for crds/. */}}
{{- $files := list }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}{{ $files = append $files $path }}{{ end }}

{{- /* OLM v0 has its own OperatorCondition, with more versions. Ours must never replace it. */}}
{{- $present := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "operatorconditions.operators.coreos.com" }}
{{- $foreign := and $present (ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present) .Release.Name) }}
{{- $olmV0 := .Capabilities.APIVersions.Has "operators.coreos.com/v1/OperatorCondition" }}
{{- if and .Values.operatorConditions (not $foreign) (not $olmV0) }}
{{- $files = append $files "files/operatorconditions.yaml" }}
{{- end }}

{{- range $files }}
{{- $crd := $.Files.Get . | fromYaml }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $keep "labels" (dict "app.kubernetes.io/part-of" "olm"))) | toYaml }}
{{- end }}
