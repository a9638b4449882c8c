version: 1
description: All nodes become six times slower, but are far from full.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 1000, serviceTime: 40ms, spread: 0.15 }
callers: 4
load: 600/s
faults:
  - { at: 20s, do: slow, factor: 6 }
judge: { from: 20s, to: 60s }
