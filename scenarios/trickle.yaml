version: 1
description: One call every 5 s, of which one in 20 fails at random.
duration: 3600s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 0.2/s
faults:
  - { at: 0s, do: fail, share: 5% }
judge: { from: 0s, to: 3600s }
