# What a hub may do on a member. The chart gives the hub's own account the same.
- apiGroups: [olm.operatorframework.io]
  resources: [clustercatalogs, clusterextensions]
  verbs: [get, list, watch, create, patch, delete]
# For the delegation policy, where that is on.
- {apiGroups: [olm.operatorframework.io], resources: [clusterextensions], verbs: [administer]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, create]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, patch]}
