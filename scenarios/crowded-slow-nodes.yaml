version: 1
description: Three times the capacity, from 100 callers, on a few slow nodes.
duration: 120s
timeout: 3s
nodes:
  - { count: 3, workers: 4, serviceTime: 600ms }
callers: 100
load:
  - { at: 0s, rate: 60% }
  - { at: 30s, rate: 300% }
judge: { from: 30s, to: 120s }
