# OLM v0's OperatorCondition API, through which an operator says that it must not be upgraded yet.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: operatorconditions.operators.coreos.com
  labels:
    app.kubernetes.io/part-of: olm
    app.kubernetes.io/name: operator-controller
spec:
  group: operators.coreos.com
  names:
    kind: OperatorCondition
    listKind: OperatorConditionList
    plural: operatorconditions
    singular: operatorcondition
  scope: Namespaced
  versions:
    - name: v2
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: What an installed operator tells its lifecycle manager.
          type: object
          properties:
            spec:
              type: object
              properties:
                deployments:
                  description: The operator's Deployments.
                  type: array
                  items: {type: string}
                serviceAccounts:
                  description: The accounts that may write this object.
                  type: array
                  items: {type: string}
                conditions:
                  description: Written by the operator. Upgradeable=False holds its upgrades.
                  type: array
                  items: &condition
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", "Unknown"]}
                      reason: {type: string, maxLength: 1024}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
                overrides:
                  description: Written by an administrator. Each wins over the condition of its type.
                  type: array
                  items: *condition
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items: *condition
