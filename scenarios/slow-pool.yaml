version: 1
description: Reports overload a small pool of their own, beside reads that have room.
duration: 40s
timeout: 3s
nodes:
  - { count: 3, workers: 6, serviceTime: 30ms, pools: { reports: 2 } }
callers: 2
calls:
  - { weight: 4, route: reads }
  - { weight: 1, route: reports, pool: reports, cost: 15 }
load:
  - { at: 0s, rate: 50% }
  - { at: 8s, rate: 300% }
judge: { from: 15s, to: 40s }
