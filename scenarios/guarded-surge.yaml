version: 1
description: Ten times the capacity for 30 s, from 50 callers, on nodes with guards.
duration: 70s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms, guard: true }
callers: 50
load:
  - { at: 0s, rate: 70% }
  - { at: 20s, rate: 1000% }
  - { at: 50s, rate: 70% }
judge: { from: 20s, to: 70s }
