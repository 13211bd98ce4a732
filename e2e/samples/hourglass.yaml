displayName: Hourglass
summary: Workflows on a schedule, with retries and a history of every run.
categories: Integration & Delivery,Developer Tools
keywords: [cron, workflow, batch]
kind: Scheduler
description: |
  Hourglass runs workflows of several steps on a schedule.

  It keeps their history in a database, so it needs the `larder` package, which is installed with it.
requires:
  larder: ">=1.1.0 <2.0.0"
releases:
  - {version: 0.1.0, channels: [alpha]}
  - {version: 0.2.0, channels: [alpha], replaces: 0.1.0}
