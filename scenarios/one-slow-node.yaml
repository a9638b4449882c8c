version: 1
description: One node becomes ten times slower.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 60%
faults:
  - { at: 20s, do: slow, nodes: 1, factor: 10 }
judge: { from: 20s, to: 60s }
