displayName: Wax Seal
summary: Encrypts secrets so that they can be kept in Git.
categories: Security
keywords: [secrets, encryption, gitops]
kind: Keyring
description: |
  Wax Seal decrypts sealed secrets inside the cluster, with keys that never leave it.

  ## Features
  - One `Keyring` for each team
  - Keys that **rotate** without resealing anything
releases:
  - {version: 1.3.0, channels: [stable]}
  - {version: 1.3.1, channels: [stable], replaces: 1.3.0}
