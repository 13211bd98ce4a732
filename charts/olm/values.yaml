# Where the servers run. The chart creates this namespace, unless the release itself is in it.
namespace: olmv1-system

image:
  # The images are <registry>/catalogd and <registry>/operator-controller.
  registry: localhost/olm-rs
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, for these two images. The servers use them for catalogs and bundles too.
  pullSecrets: []

catalogd:
  # A whole reference, in place of the one that `image` gives.
  image: ""
  replicas: 2
  # `kubernetes`, or `none` for clients that send no token.
  auth: kubernetes
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    # Fits the largest inputs that the default limits allow. Raise it with any of them.
    limits: {memory: 1Gi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  # By default, replicas prefer different nodes.
  affinity: {}
  priorityClassName: ""

controller:
  image: ""
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    # Fits the largest inputs that the default limits allow. Raise it with any of them.
    limits: {memory: 1Gi}
  # Of the container in which Helm renders charts: two at a time, in at most 512 MiB each.
  helmResources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 1280Mi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# The hub, which releases ClusterExtensionModels to this cluster and to members. See docs/models.md.
models:
  enabled: false
  # Where the Secrets of members and releases are, if not in `namespace`. It must exist.
  namespace: ""
  # Lets the hub write to its own cluster, for models without `clusters`.
  thisCluster: true
  # The commands that members' kubeconfigs may run. The image must have them.
  execPlugins: []
  # By default, the controller's.
  image: ""
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    # Raise it for thousands of members.
    limits: {memory: 1Gi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# For every extension, before its own, and in the form of its spec. See docs/settings.md.
defaults:
  images: []
  patches: []

# `json` or `text`.
logFormat: json
# `modern`, `intermediate` or `old`; for `custom`, add the --tls-custom-* flags to extraArgs.
tlsProfile: intermediate
clusterDomain: cluster.local

certificates:
  # Who issues the certificates of the servers, and of operators' webhooks:
  # `built-in`, `cert-manager` or `service-ca` (OpenShift).
  provider: built-in
  # More DNS names and IP addresses for catalogd's certificate. Not with service-ca.
  extraNames: []
  certManager:
    # An issuer that fills in ca.crt. By default the chart makes one, with a self-signed CA.
    issuerRef: {}

# Ways to reach catalogd from outside the cluster. See docs/catalog-api.md.
expose:
  service:
    # `NodePort` or `LoadBalancer` adds the Service catalogd-external, with the catalog API alone.
    type: ""
    # 0 lets Kubernetes choose.
    nodePort: 0
    annotations: {}
    loadBalancerSourceRanges: []
  ingress:
    enabled: false
    host: ""
    className: ""
    # The certificate that the ingress controller shows.
    tlsSecretName: ""
    # catalogd speaks only HTTPS, which each controller must be told in its own way.
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS
  gateway:
    enabled: false
    host: ""
    parentRefs: []
    # `HTTPRoute` ends TLS at the gateway, and comes with a BackendTLSPolicy. `TLSRoute` passes it through.
    kind: HTTPRoute
  route:
    enabled: false
    # By default OpenShift chooses one.
    host: ""

pull:
  # NAMESPACE/NAME of a pull secret for every catalog and bundle.
  globalSecret: ""
  # A ConfigMap in the namespace whose *.crt keys are trusted for registries.
  caConfigMap: ""
  # A Secret with client certificates for registries, as NAME.cert and NAME.key.
  clientCertificateSecret: ""
  # The text of registries.conf and of policy.json.
  registriesConf: ""
  policyJson: ""

# What an OpenShift cluster says about registries. See docs/registries.md.
openshift:
  # Trust the cluster's CA bundle and its service CA, in place of the image's own roots.
  trustedCAs: false
  # Mount the node's /etc/containers and /etc/docker: mirrors, signature policy and registries' CAs.
  # The pods then need the privileged SCC. Not with pull.registriesConf or pull.policyJson.
  nodeSettings: false

proxy:
  httpProxy: ""
  httpsProxy: ""
  # The API server and the cluster's Services are always added.
  noProxy: ""

defaultCatalog:
  enabled: false
  name: operatorhubio
  image: quay.io/operatorhubio/catalog:latest
  pollIntervalMinutes: 10

# RBAC subjects that may browse catalogs and see extensions, such as {kind: Group, name: developers}.
readers: []

# Lets others than administrators write ClusterExtensions safely. See docs/security.md.
delegationPolicy: false

networkPolicies: true

# OLM v0's OperatorCondition API. It is left out wherever someone else provides it.
operatorConditions: true

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitors: false
  alerts: false
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  # For the three above, so that Prometheus selects them.
  labels: {}
  # RBAC subjects that may read /metrics, such as Prometheus's ServiceAccount.
  scrapers: []
