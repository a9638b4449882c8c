version: 1
description: A surge to three times capacity. The policy "custom" hedges.
duration: 40s
timeout: 1s
nodes: { count: 3, workers: 8 }
calls: { idempotent: true }
load:
  - { at: 0s, rate: 60% }
  - { at: 10s, rate: 300% }
judge: { from: 10s }
cluster: { hedge: true }
