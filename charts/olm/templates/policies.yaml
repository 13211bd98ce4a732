{{- $name := "clusterextension-serviceaccount-deprecated" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "olm.clusterMetadata" (list . $name "operator-controller") | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [olm.operatorframework.io], apiVersions: [v1], resources: [clusterextensions], operations: [CREATE, UPDATE]}
  validations:
    - expression: "!has(object.spec.serviceAccount)"
      message: spec.serviceAccount is deprecated and ignored. Remove it, or use spec.actAs to install with an account's rights.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "olm.clusterMetadata" (list . $name "operator-controller") | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Warn]
---
# RBAC cannot grant one field, and whoever chooses a webhook's rules can change any object in the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "olm.clusterMetadata" (list . "catalogd-webhook-scope" "catalogd") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations]
        resourceNames: [catalogd-mutating-webhook-configuration]
        operations: [UPDATE]
  matchConditions:
    - name: catalogd
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Values.namespace }}:catalogd-controller-manager'
  validations:
    - expression: object.webhooks.map(hook, hook.rules) == oldObject.webhooks.map(hook, hook.rules)
      message: catalogd may not change what its webhook is called for
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "olm.clusterMetadata" (list . "catalogd-webhook-scope" "catalogd") | nindent 2 }}
spec:
  policyName: catalogd-webhook-scope
  validationActions: [Deny]
