{{- if eq .Values.certificates.provider "cert-manager" }}
{{- $issuer := .Values.certificates.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" "olmv1-ca" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "olm.metadata" (list . "olmv1-self-signed" "olm") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "olm.metadata" (list . "olmv1-ca" "olm") | nindent 2 }}
spec:
  isCA: true
  commonName: olmv1-ca
  secretName: olmv1-ca
  duration: 87600h
  # Certificates that it has signed stay valid when it is renewed.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: olmv1-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "olm.metadata" (list . "olmv1-ca" "olm") | nindent 2 }}
spec:
  ca: {secretName: olmv1-ca}
{{- end }}
{{- $servers := dict "catalogd" "catalogd-service-cert" "operator-controller" "operator-controller-cert" }}
{{- if include "olm.hasModels" . }}{{ $_ := set $servers "olm-models" "olm-models-cert" }}{{ end }}
{{- range $server, $name := $servers }}
{{- $dns := list }}
{{- $ips := list }}
{{- range include "olm.certificateNames" (list $ $server) | splitList "," }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $ips = append $ips . }}{{ else }}{{ $dns = append $dns . }}{{ end }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "olm.metadata" (list $ $name $server) | nindent 2 }}
spec:
  secretName: {{ include "olm.certificateSecret" (list $ $server) }}
  dnsNames: {{ toJson $dns }}
  ipAddresses: {{ toJson $ips }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
