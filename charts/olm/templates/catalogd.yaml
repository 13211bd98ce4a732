{{- $provider := .Values.certificates.provider }}
{{- $args := list
  (printf "--external-address=catalogd-service.%s.svc" .Values.namespace)
  (printf "--auth=%s" .Values.catalogd.auth)
  "--exposed-service=catalogd-service"
  "--ca-config-map=olmv1-ca"
  "--webhook-configuration=catalogd-mutating-webhook-configuration"
  "--peer-token-file=/var/run/olm/catalogd-token/token" }}
{{- $token := dict "serviceAccountToken" (dict "audience" "catalogd" "path" "token") }}
{{- $volumes := list (dict "name" "catalogd-token" "projected" (dict "sources" (list $token))) }}
{{- if eq $provider "cert-manager" }}
{{- $args = append $args "--tls-ca=/var/certs/ca.crt" }}
{{- else if eq $provider "service-ca" }}
{{- $args = append $args "--tls-ca=/var/run/olm/service-ca/service-ca.crt" }}
{{- $volumes = append $volumes (dict "name" "service-ca" "configMap" (dict "name" "openshift-service-ca.crt")) }}
{{- end }}
{{- $ports := dict "https" 8443 "webhook" 9443 "metrics" 7443 }}
{{- include "olm.server" (dict "root" . "name" "catalogd" "settings" .Values.catalogd "args" $args "ports" $ports "volumes" $volumes "drainSeconds" 5) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "olm.metadata" (list . "catalogd-service" "catalogd") | nindent 2 }}
  {{- if eq $provider "service-ca" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "olm.certificateSecret" (list . "catalogd") }}
  {{- end }}
spec:
  selector:
    app.kubernetes.io/name: catalogd
  ports:
    - {name: https, port: 443, targetPort: 8443, protocol: TCP, appProtocol: https}
    - {name: webhook, port: 9443, targetPort: 9443, protocol: TCP}
    - {name: metrics, port: 7443, targetPort: 7443, protocol: TCP}
---
# catalogd fills in the caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "olm.clusterMetadata" (list . "catalogd-mutating-webhook-configuration" "catalogd") | nindent 2 }}
webhooks:
  - name: inject-metadata-name.olm.operatorframework.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: catalogd-service
        namespace: {{ .Values.namespace | quote }}
        port: 9443
        path: /mutate-olm-operatorframework-io-v1-clustercatalog
    rules:
      - apiGroups: [olm.operatorframework.io]
        apiVersions: [v1]
        resources: [clustercatalogs]
        operations: [CREATE, UPDATE]
        scope: "*"
    matchConditions:
      - name: MissingOrIncorrectMetadataNameLabel
        expression: >-
          has(object.metadata.name) &&
          object.metadata.?labels[?'olm.operatorframework.io/metadata.name'].orValue('') != object.metadata.name
