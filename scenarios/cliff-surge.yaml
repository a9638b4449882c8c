version: 1
description: Three times the capacity, on nodes where each call too many takes ten times as long.
duration: 40s
timeout: 1s
nodes:
  - { count: 3, workers: 8, serviceTime: 50ms, whenFull: cliff }
callers: 4
load:
  - { at: 0s, rate: 60% }
  - { at: 10s, rate: 300% }
judge: { from: 10s, to: 40s }
