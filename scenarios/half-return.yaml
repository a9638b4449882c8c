version: 1
description: All nodes die under 70% load, and only half of them return.
duration: 90s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 70%
faults:
  - { at: 20s, do: kill }
  - { at: 30s, do: start, nodes: [1, 2, 3], stagger: 3s }
judge: { from: 30s, to: 90s }
