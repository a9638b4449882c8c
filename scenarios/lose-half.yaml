version: 1
description: Half the nodes die under 80% load.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 80%
faults:
  - { at: 20s, do: kill, nodes: [1, 2, 3] }
judge: { from: 20s, to: 60s }
