{{- if .Values.delegationPolicy }}
{{- $administer := "authorizer.group('olm.operatorframework.io').resource('clusterextensions').check('administer').allowed()" }}
{{- $dependents := "metadata.?annotations[?'olm.operatorframework.io/required-by'].orValue('')" }}
{{- $claims := printf "object.%[1]s != '' && (oldObject == null || object.%[1]s != oldObject.%[1]s)" $dependents }}
# Whoever writes an extension must have the rights that it is installed with.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "olm.clusterMetadata" (list . "clusterextension-delegation" "operator-controller") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [olm.operatorframework.io], apiVersions: ["*"], resources: [clusterextensions], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec || {{ $claims }}
  variables:
    - name: account
      expression: object.spec.?actAs.?serviceAccount.orValue('')
    - name: former
      expression: "oldObject == null ? variables.account : oldObject.spec.?actAs.?serviceAccount.orValue('')"
    - name: accounts
      expression: authorizer.group('').resource('serviceaccounts').namespace(object.spec['namespace'])
  # Each expression makes one check at most, which is all that its cost limit is sure to allow.
  validations:
    - expression: variables.account == '' || variables.accounts.name(variables.account).check('impersonate').allowed()
      messageExpression: "'spec.actAs needs the right to impersonate the ServiceAccount ' + object.spec['namespace'] + '/' + variables.account"
      reason: Forbidden
    - expression: variables.account != '' || {{ $administer }}
      message: an extension without spec.actAs is installed as cluster-admin, which needs the verb "administer" on clusterextensions
      reason: Forbidden
    # Or a tenant could make anyone's extension their own.
    - expression: >-
        variables.former == variables.account || (variables.former == ''
          ? {{ $administer }}
          : variables.accounts.name(variables.former).check('impersonate').allowed())
      message: changing spec.actAs needs the rights that the extension has now, too
      reason: Forbidden
    # A dependency follows its dependent to another account.
    - expression: >-
        !({{ $claims }}) || {{ $administer }}
      message: naming an extension's dependents needs the verb "administer" on clusterextensions
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "olm.clusterMetadata" (list . "clusterobjectset-delegation" "operator-controller") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [olm.operatorframework.io]
        apiVersions: ["*"]
        resources: [clusterobjectsets, clusterobjectsets/status]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    # It deletes dependents and removes its own finalizers, as one of these, depending on how it is run.
    - name: not-the-garbage-collector
      expression: "!(request.userInfo.username in ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager'])"
  validations:
    - expression: {{ $administer }}
      message: writing a ClusterObjectSet needs the verb "administer" on clusterextensions
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "olm.clusterMetadata" (list . "clusterextensionmodel-delegation" "operator-controller") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [olm.operatorframework.io], apiVersions: ["*"], resources: [clusterextensionmodels], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: {{ $administer }}
      message: a model's extensions are written with the hub's rights, so writing one needs the verb "administer" on clusterextensions
      reason: Forbidden
{{- range list "clusterextension-delegation" "clusterextensionmodel-delegation" "clusterobjectset-delegation" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "olm.clusterMetadata" (list $ . "operator-controller") | nindent 2 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
