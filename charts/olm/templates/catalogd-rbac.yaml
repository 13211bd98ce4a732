{{- $account := "catalogd-controller-manager" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm.clusterMetadata" (list . "catalogd-manager-role" "catalogd") | nindent 2 }}
rules:
  - {apiGroups: [olm.operatorframework.io], resources: [clustercatalogs], verbs: [list, watch, patch]}
  - {apiGroups: [olm.operatorframework.io], resources: [clustercatalogs/status], verbs: [update]}
  # To copy content from another replica.
  - {apiGroups: [olm.operatorframework.io], resources: [clustercatalogs/content], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [catalogd-mutating-webhook-configuration]
    verbs: [get, list, watch, update]
  # Events about cluster-scoped objects go to the default namespace.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # To learn its external addresses.
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways], verbs: [get]}
---
{{ include "olm.binding" (list . "catalogd-manager-rolebinding" "catalogd" "ClusterRole" "catalogd-manager-role" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm.clusterMetadata" (list . "catalogd-proxy-role" "catalogd") | nindent 2 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
{{ include "olm.binding" (list . "catalogd-proxy-rolebinding" "catalogd" "ClusterRole" "catalogd-proxy-role" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm.metadata" (list . "catalogd-manager-role" "catalogd") | nindent 2 }}
rules:
  # By name, so that it cannot take the controller's lease.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [catalogd-operator-lock], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [olmv1-ca], verbs: [create, patch]}
  {{- if eq .Values.certificates.provider "built-in" }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [catalogd-tls], verbs: [get, list, watch, update]}
  {{- end }}
  # Catalogs in ConfigMaps, and pull secrets.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ $account }}], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  # To learn its external addresses.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, tlsroutes], verbs: [list]}
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: [list]}
---
{{ include "olm.binding" (list . "catalogd-manager-rolebinding" "catalogd" "Role" "catalogd-manager-role" $account) }}
{{- with .Values.pull.globalSecret }}
{{- $secret := splitList "/" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm.clusterMetadata" (list $ "catalogd-global-pull-secret" "catalogd") | nindent 2 }}
  namespace: {{ first $secret | quote }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ last $secret | quote }}], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "olm.clusterMetadata" (list $ "catalogd-global-pull-secret" "catalogd") | nindent 2 }}
  namespace: {{ first $secret | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: catalogd-global-pull-secret}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Values.namespace | quote }}}
{{- end }}
