{{/* A server that runs operator-controller and reads from catalogd, with its Service.
Takes the dict of "olm.server", without program, ports and volumes. */}}
{{- define "olm.controller" -}}
{{- $args := concat (list
  "--catalogd-cas-dir=/var/run/olm/catalogd-ca"
  "--catalogd-token-file=/var/run/olm/catalogd-token/token") .args }}
{{- $token := dict "serviceAccountToken" (dict "audience" "catalogd" "path" "token") }}
{{- /* catalogd creates olmv1-ca. The kubelet retries a missing ConfigMap at once, whereas
an optional or empty one would stay empty in the pod for a minute. */}}
{{- $volumes := list
  (dict "name" "catalogd-ca" "configMap" (dict "name" "olmv1-ca"))
  (dict "name" "catalogd-token" "projected" (dict "sources" (list $token))) }}
{{- include "olm.server" (merge (dict "program" "operator-controller" "args" $args "ports" (dict "metrics" 8443) "volumes" $volumes) .) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "olm.metadata" (list .root (printf "%s-service" .name) .name) | nindent 2 }}
  {{- if eq .root.Values.certificates.provider "service-ca" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "olm.certificateSecret" (list .root .name) }}
  {{- end }}
spec:
  selector:
    app.kubernetes.io/name: {{ .name }}
  ports:
    - {name: metrics, port: 8443, targetPort: 8443, protocol: TCP}
{{- end }}
