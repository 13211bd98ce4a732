{{- $metadata := include "olm.metadata" (list . "catalogd-external" "catalogd") }}
{{- with .Values.expose.service }}
{{- if .type }}
# Apart from catalogd-service, so that the webhook and the metrics stay inside.
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  type: {{ .type }}
  {{- with .loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    app.kubernetes.io/name: catalogd
  ports:
    - name: https
      port: 443
      targetPort: 8443
      protocol: TCP
      {{- with .nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.expose.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- $metadata | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /catalogs
            pathType: Prefix
            backend:
              service: {name: catalogd-service, port: {name: https}}
{{- end }}
{{- end }}

{{- with .Values.expose.gateway }}
{{- if .enabled }}
{{- $stable := or (eq .kind "HTTPRoute") ($.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/TLSRoute") }}
---
apiVersion: gateway.networking.k8s.io/{{ ternary "v1" "v1alpha2" $stable }}
kind: {{ .kind }}
metadata:
  {{- $metadata | nindent 2 }}
spec:
  parentRefs: {{ toJson .parentRefs }}
  hostnames: [{{ quote .host }}]
  rules:
    - backendRefs: [{name: catalogd-service, port: 443}]
      {{- if eq .kind "HTTPRoute" }}
      matches: [{path: {type: PathPrefix, value: /catalogs}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  targetRefs: [{group: "", kind: Service, name: catalogd-service, sectionName: https}]
  validation:
    hostname: catalogd-service.{{ $.Values.namespace }}.svc
    caCertificateRefs: [{group: "", kind: ConfigMap, name: olmv1-ca}]
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.expose.route }}
{{- if .enabled }}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  {{- $metadata | nindent 2 }}
spec:
  {{- with .host }}
  host: {{ quote . }}
  {{- end }}
  to: {kind: Service, name: catalogd-service}
  port: {targetPort: https}
  tls:
    # The router trusts the service CA, which signs no outside names.
    termination: {{ ternary "reencrypt" "passthrough" (eq $.Values.certificates.provider "service-ca") }}
{{- end }}
{{- end }}
