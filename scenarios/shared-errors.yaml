version: 1
description: Every node fails a fifth of its calls at random.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 60%
faults:
  - { at: 0s, do: fail, share: 20% }
judge: { from: 5s, to: 60s }
