%YAML 1.1
---
base: &base {on: yes, 0x1F: 0644, 1.5: 1_000.5e3, ? k : ~}
copy:
  <<: [*base, {date: 2024-01-02}]
  tags: [!!str 1, !!binary aGk=, !!float 2]
  text: >-
    folded
    "text"
...
