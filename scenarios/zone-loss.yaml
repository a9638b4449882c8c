version: 1
description: Three zones at 60% load, each with its callers. One loses four of its five nodes.
duration: 40s
timeout: 1s
nodes:
  - { count: 5, zone: a }
  - { count: 5, zone: b }
  - { count: 5, zone: c }
callers:
  - { count: 4, zone: a }
  - { count: 4, zone: b }
  - { count: 4, zone: c }
calls: { idempotent: true }
load: 60%
faults:
  - { at: 15s, do: kill, nodes: [1, 2, 3, 4] }
