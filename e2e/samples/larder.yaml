displayName: Larder
summary: Replicated SQL databases with backups and point-in-time recovery.
categories: Database,Storage
keywords: [sql, replication, backup]
kind: Database
description: |
  Larder runs replicated SQL databases, and keeps them running.

  ## Features
  - **Failover** to the most recent replica
  - **Backups** on a schedule, with recovery to any point in time
  - **Rolling upgrades** that keep one replica writable

  Create a `Database` and set `spec.size` to the number of replicas.
releases:
  - {version: 1.0.0, channels: [stable, fast]}
  - {version: 1.1.0, channels: [stable, fast], replaces: 1.0.0}
  - {version: 1.2.0, channels: [stable, fast], replaces: 1.1.0, skipRange: ">=1.0.0 <1.2.0"}
  - {version: 2.0.0-rc.1, channels: [fast], replaces: 1.2.0}
objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {host: larder.larder, username: guest}}
declares:
  provides:
    - {name: sql, interface: postgresql, secret: login}
  actions:
    - name: backup
      description: Copies all databases
      parameters:
        type: object
        properties:
          target: {type: string, default: local, description: Where the copy goes}
      job: {template: {spec: {containers: [{name: backup, image: registry.invalid/larder-backup}]}}}
