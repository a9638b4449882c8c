version: 1
description: Three times the capacity, on a guarded pool that lets newcomers overtake.
duration: 40s
timeout: 1s
nodes:
  - { workers: 8, serviceTime: 50ms, whenFull: random, guard: true }
callers: { count: 2, plain: true }
load:
  - { at: 0s, rate: 60% }
  - { at: 10s, rate: 300% }
judge: { from: 10s, to: 40s }
