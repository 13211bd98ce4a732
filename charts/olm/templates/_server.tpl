{{/* All that the servers have alike. Takes a dict of:
root, name, program (by default its name), settings (the server's values), args, ports (by name), its own volumes, and whether it renders charts. */}}
{{- define "olm.server" -}}
{{- $values := .root.Values }}
{{- $name := printf "%s-controller-manager" .name }}
{{- $metadata := include "olm.metadata" (list .root $name .name) }}
{{- $secret := include "olm.certificateSecret" (list .root .name) }}
{{- $builtIn := eq $values.certificates.provider "built-in" }}
{{- $pullFiles := or $values.pull.caConfigMap $values.pull.clientCertificateSecret }}
{{- $openshift := $values.openshift | default dict }}
{{- $program := .program | default .name }}
{{- $image := .settings.image | default (printf "%s/%s:%s" $values.image.registry $program ($values.image.tag | default .root.Chart.AppVersion)) }}
{{- $containers := or $values.pull.registriesConf $values.pull.policyJson -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- if $builtIn }}
---
# The server fills this in. It is kept so that clients' trust outlasts a reinstall.
apiVersion: v1
kind: Secret
metadata:
  {{- include "olm.metadata" (list .root $secret .name) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
type: Opaque
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ .settings.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      control-plane: {{ $name }}
  template:
    metadata:
      labels:
        control-plane: {{ $name }}
        app.kubernetes.io/name: {{ .name }}
        app.kubernetes.io/part-of: olm
      annotations:
        {{- $annotations := dict "kubectl.kubernetes.io/default-container" "manager" }}
        {{- if $openshift.nodeSettings }}{{ $_ := set $annotations "openshift.io/required-scc" "privileged" }}{{ end }}
        {{- merge $annotations .settings.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- if .rendersCharts }}
      # The token is mounted below, into the manager alone.
      automountServiceAccountToken: false
      {{- end }}
      {{- with .settings.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- if $openshift.nodeSettings }}
        # SELinux keeps an ordinary container from the node's files.
        seLinuxOptions: {type: spc_t}
        {{- end }}
      {{- with .settings.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .settings.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- with .settings.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    control-plane: {{ $name }}
        {{- end }}
      containers:
        - name: manager
          image: {{ quote $image }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [/{{ $program }}]
          args:
            - --leader-elect
            - --log-format={{ $values.logFormat }}
            - --tls-profile={{ $values.tlsProfile }}
            {{- if $builtIn }}
            - --tls-secret={{ $secret }}
            - --tls-names={{ include "olm.certificateNames" (list .root .name) }}
            {{- else }}
            - --tls-cert=/var/certs/tls.crt
            - --tls-key=/var/certs/tls.key
            {{- end }}
            {{- with $values.pull.globalSecret }}
            - --global-pull-secret={{ . }}
            {{- end }}
            {{- if $pullFiles }}
            - --pull-cas-dir=/var/registry-certs
            {{- end }}
            {{- concat .args .settings.extraArgs | toYaml | nindent 12 }}
          {{- $env := concat (include "olm.proxyEnv" $values | fromYamlArray) .settings.extraEnv }}
          {{- if $openshift.trustedCAs }}
          {{- $env = prepend $env (dict "name" "SSL_CERT_DIR" "value" "/var/ca-certs") }}
          {{- end }}
          {{- with $env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            {{- range $port, $number := .ports }}
            - {name: {{ $port }}, containerPort: {{ $number }}, protocol: TCP}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            periodSeconds: 20
            timeoutSeconds: 5
          {{- with .drainSeconds }}
          lifecycle:
            # New connections keep coming until every node has seen the endpoint go.
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          resources: {{- toYaml .settings.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /var/cache}
            - {name: tmp, mountPath: /tmp}
            {{- if not $builtIn }}
            - {name: serving-certificate, mountPath: /var/certs, readOnly: true}
            {{- end }}
            {{- if $pullFiles }}
            - {name: registry-certificates, mountPath: /var/registry-certs, readOnly: true}
            {{- end }}
            {{- if $containers }}
            - {name: containers, mountPath: /etc/containers, readOnly: true}
            {{- end }}
            {{- if $openshift.trustedCAs }}
            - {name: trusted-cas, mountPath: /var/ca-certs, readOnly: true}
            {{- end }}
            {{- if $openshift.nodeSettings }}
            - {name: node-containers, mountPath: /etc/containers, readOnly: true}
            - {name: node-docker, mountPath: /etc/docker, readOnly: true}
            {{- end }}
            {{- range .volumes }}
            - {name: {{ .name }}, mountPath: /var/run/olm/{{ .name }}, readOnly: true}
            {{- end }}
        {{- if .rendersCharts }}
            - {name: api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: helm-socket, mountPath: /var/run/helm, readOnly: true}
        # Templates are code from a catalog, so they run with no credentials in reach.
        - name: helm
          image: {{ quote $image }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [/{{ $program }}]
          args: [render-charts, --socket=/var/run/helm/socket]
          {{- /* A release that is upgraded with --reuse-values has no value for this. */}}
          resources: {{- toYaml (.settings.helmResources | default dict) | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: helm-socket, mountPath: /var/run/helm}
            - {name: helm-tmp, mountPath: /tmp}
        {{- end }}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- if .rendersCharts }}
        - {name: helm-socket, emptyDir: {}}
        - {name: helm-tmp, emptyDir: {}}
        - name: api-access
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        {{- end }}
        {{- if not $builtIn }}
        - {name: serving-certificate, secret: {secretName: {{ $secret }}}}
        {{- end }}
        {{- if $pullFiles }}
        - name: registry-certificates
          projected:
            sources:
              {{- with $values.pull.caConfigMap }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
              {{- with $values.pull.clientCertificateSecret }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        {{- end }}
        {{- if $containers }}
        - {name: containers, configMap: {name: olmv1-containers}}
        {{- end }}
        {{- if $openshift.trustedCAs }}
        # Naming the keys holds the pod back until OpenShift has filled them in.
        - name: trusted-cas
          projected:
            sources:
              - configMap: {name: olmv1-trusted-cas, items: [{key: ca-bundle.crt, path: ca-bundle.crt}]}
              - configMap: {name: openshift-service-ca.crt, items: [{key: service-ca.crt, path: service-ca.crt}]}
        {{- end }}
        {{- if $openshift.nodeSettings }}
        - {name: node-containers, hostPath: {path: /etc/containers, type: Directory}}
        - {name: node-docker, hostPath: {path: /etc/docker, type: Directory}}
        {{- end }}
        {{- with .volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata | nindent 2 }}
spec:
  # A single replica must not keep its node from being drained.
  minAvailable: {{ ternary 1 0 (gt (int .settings.replicas) 1) }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      control-plane: {{ $name }}
{{- if $values.networkPolicies }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      control-plane: {{ $name }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        {{- range .ports }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
  # Registries and the API server may be anywhere.
  egress: [{}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm.clusterMetadata" (list .root (printf "%s-metrics-reader" .name) .name) | nindent 2 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}

{{- define "olm.proxyEnv" -}}
{{- if or .proxy.httpProxy .proxy.httpsProxy }}
{{- with .proxy.httpProxy }}
- {name: HTTP_PROXY, value: {{ quote . }}}
{{- end }}
{{- with .proxy.httpsProxy }}
- {name: HTTPS_PROXY, value: {{ quote . }}}
{{- end }}
- name: NO_PROXY
  value: {{ list "$(KUBERNETES_SERVICE_HOST)" ".svc" (printf ".%s" .clusterDomain) .proxy.noProxy | compact | join "," | quote }}
{{- end }}
{{- end }}
