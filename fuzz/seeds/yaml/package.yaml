schema: olm.package
name: ant
icon: {base64data: aGk=, mediatype: image/png}
description: |
  # Ant
  Keeps ants.
--- # a channel
schema: olm.channel
package: ant
entries:
- name: 'ant.v2'
  skips: ["ant.v1"]
---
{schema: olm.bundle, package: ant, properties: [{type: olm.csv.metadata, value: {minKubeVersion: 1.30.0}}]}
