version: 1
description: One node works for 2 s and fails for 2 s, over and over.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 50%
faults:
  - { at: 2s, do: fail, nodes: 1, for: 2s, every: 4s }
judge: { from: 0s, to: 60s }
