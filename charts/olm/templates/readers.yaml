# An identity for people whose own credentials are no token, or are too valuable to send to catalogd.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "olm.metadata" (list . "catalog-reader" "catalogd") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm.clusterMetadata" (list . "olm-catalog-content" "catalogd") | nindent 2 }}
rules:
  - {apiGroups: [olm.operatorframework.io], resources: [clustercatalogs/content], verbs: [get]}
---
{{ include "olm.binding" (list . "olm-catalog-content" "catalogd" "ClusterRole" "olm-catalog-content" "catalog-reader") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm.clusterMetadata" (list . "olm-reader" "olm") | nindent 2 }}
rules:
  - apiGroups: [olm.operatorframework.io]
    resources: [clustercatalogs, clusterextensionmodels, clusterextensions, clusterobjectsets]
    verbs: [get, list, watch]
  - {apiGroups: [olm.operatorframework.io], resources: [clustercatalogs/content], verbs: [get]}
---
# The reader's other half: the ways to reach catalogd, which must not apply in other namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm.metadata" (list . "olm-reader" "olm") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [catalog-reader], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [catalog-reader], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [olmv1-ca, olmv1-settings], verbs: [get]}
  - {apiGroups: [""], resources: [services], resourceNames: [catalogd-service], verbs: [get]}
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["https:catalogd-service:443", "https:catalogd-service:https"]
    verbs: [get, create]
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
# For a RoleBinding in an extension's namespace. It runs what is declared, and gives no choice of image or account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm.clusterMetadata" (list . "olm-action-runner" "olm") | nindent 2 }}
rules:
  - {apiGroups: [olm.operatorframework.io], resources: [extensionactions], verbs: [get, list, watch, create, delete]}
{{- if .Values.readers }}
{{- range $kind, $metadata := dict "ClusterRole" "olm.clusterMetadata" "Role" "olm.metadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata (list $ "olm-readers" "olm") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: olm-reader}
subjects: {{- toYaml $.Values.readers | nindent 2 }}
{{- end }}
{{- end }}
