version: 1
description: One route fails on one node of three, whose other route is needed to carry the load.
duration: 40s
timeout: 1s
nodes:
  - { count: 3, workers: 6, serviceTime: 50ms }
callers: 2
calls:
  - { weight: 4, route: reads }
  - { weight: 1, route: exports, cost: 0.2 }
load: 80%
faults:
  - { at: 5s, do: fail, nodes: [1], route: exports }
judge: { from: 5s, to: 40s }
