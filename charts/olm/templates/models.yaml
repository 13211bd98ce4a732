{{- /* The hub has an account of its own, so that members' credentials never sit beside the cluster-admin token. */}}
{{- if include "olm.hasModels" . }}
{{- $name := "olm-models" }}
{{- $account := "olm-models-controller-manager" }}
{{- $models := .Values.models }}
{{- $home := $models.namespace | default .Values.namespace }}
{{- $args := list "--reconcile=models" (printf "--models-namespace=%s" $home) }}
{{- range $models.execPlugins }}{{ $args = append $args (printf "--member-exec-plugin=%s" .) }}{{ end }}
{{- $settings := merge (dict "image" ($models.image | default .Values.controller.image)) $models }}
{{- include "olm.controller" (dict "root" . "name" $name "settings" $settings "args" $args) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm.clusterMetadata" (list . $name $name) | nindent 2 }}
rules:
  - {apiGroups: [olm.operatorframework.io], resources: [clusterextensionmodels, clustercatalogs], verbs: [list, watch]}
  - {apiGroups: [olm.operatorframework.io], resources: [clusterextensionmodels/status], verbs: [update]}
  # To resolve versions.
  - {apiGroups: [olm.operatorframework.io], resources: [clustercatalogs/content], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
  - {apiGroups: [config.openshift.io], resources: [clusterversions], verbs: [get]}
  # To check who reads its metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if $models.thisCluster }}
  # What it may do on a member.
  - apiGroups: [olm.operatorframework.io]
    resources: [clustercatalogs, clusterextensions]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [olm.operatorframework.io], resources: [clusterextensions], verbs: [administer]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, patch]}
  {{- end }}
---
{{ include "olm.binding" (list . $name $name "ClusterRole" $name $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm.metadata" (list . $name $name) | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [olm-models], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  # Catalogs' logins.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  {{- if eq .Values.certificates.provider "built-in" }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [olm-models-tls], verbs: [update]}
  {{- end }}
---
{{ include "olm.binding" (list . $name $name "Role" $name $account) }}
---
# Members' kubeconfigs, the Secrets to distribute, and releases.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm.clusterMetadata" (list . "olm-models-secrets" $name) | nindent 2 }}
  namespace: {{ quote $home }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "olm.clusterMetadata" (list . "olm-models-secrets" $name) | nindent 2 }}
  namespace: {{ quote $home }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: olm-models-secrets}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Values.namespace | quote }}}
{{- end }}
