{{- if (.Values.openshift).trustedCAs }}
# OpenShift writes the cluster's CA bundle into a ConfigMap with this label.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "olm.clusterMetadata" (list . "olmv1-trusted-cas" "olm") | nindent 2 }}
    config.openshift.io/inject-trusted-cabundle: "true"
  namespace: {{ .Values.namespace | quote }}
{{- end }}
{{- if (.Values.openshift).nodeSettings }}
{{- if or .Values.pull.registriesConf .Values.pull.policyJson }}
{{- fail "openshift.nodeSettings takes registries.conf and policy.json from the node: unset pull.registriesConf and pull.policyJson" }}
{{- end }}
---
# To mount the node's folders. The controller may do so already, as cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm.metadata" (list . "catalogd-node-settings" "catalogd") | nindent 2 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
---
{{ include "olm.binding" (list . "catalogd-node-settings" "catalogd" "Role" "catalogd-node-settings" "catalogd-controller-manager") }}
{{- end }}
