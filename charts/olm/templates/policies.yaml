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
