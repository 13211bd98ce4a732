displayName: Lookout
summary: Uptime checks, dashboards and alerts, declared beside your workloads.
categories: Monitoring,Logging & Tracing
keywords: [alerts, uptime, dashboards]
kind: Monitor
description: |
  Lookout probes your services, and tells you when they fail.

  ## Channels
  |Channel|For|
  |-|-|
  |`stable`|the current major version|
  |`release-2`|clusters that must stay on version 2|
releases:
  - {version: 2.4.0, channels: [stable, release-2]}
  - {version: 2.5.0, channels: [stable, release-2], replaces: 2.4.0}
  - {version: 3.0.0, channels: [stable], replaces: 2.5.0}
deprecations:
  - reference: {schema: olm.channel, name: release-2}
    message: Version 2 gets no more fixes. Move to the stable channel.
declares:
  requires:
    - {name: history, interface: postgresql, optional: true}
