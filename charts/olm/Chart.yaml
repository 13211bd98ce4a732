apiVersion: v2
name: olm
description: Operator Lifecycle Manager in Rust, which installs and upgrades Kubernetes operators
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy and the sleep action of preStop.
kubeVersion: ">=1.30.0-0"
keywords: [olm, operators]
annotations:
  licenses: Apache-2.0
