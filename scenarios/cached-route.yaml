version: 1
description: Three times the capacity, on a guarded route that answers most calls from a cache before its pool.
duration: 40s
timeout: 1s
nodes:
  - { workers: 4, serviceTime: 50ms, pools: { cache: 1000 }, guard: true }
callers: { count: 2, plain: true }
calls:
  - { weight: 1, route: items }
  - { weight: 3, route: items, pool: cache, cost: 0.02 }
load:
  - { at: 0s, rate: 60% }
  - { at: 10s, rate: 300% }
judge: { from: 10s, to: 40s }
