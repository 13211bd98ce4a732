displayName: Dovecote
summary: Durable message queues and topics for services in the cluster.
categories: Streaming & Messaging
keywords: [queue, events, pubsub]
kind: Broker
description: |
  Dovecote gives each team a message broker of its own.

  ## Features
  - Queues and topics, delivered **at least once**
  - Dead-letter queues with a retry policy
  - Quotas for each namespace
releases:
  - {version: 0.8.0, channels: [stable]}
  - {version: 0.9.0, channels: [stable], replaces: 0.8.0}
  - {version: 0.9.1, channels: [stable], replaces: 0.8.0, skips: [0.9.0]}
deprecations:
  - reference: {schema: olm.bundle, name: dovecote.v0.9.0}
    message: 0.9.0 can deliver a message twice after a restart. Upgrade to 0.9.1.
