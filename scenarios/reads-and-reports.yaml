version: 1
description: Quick reads beside a rush of slow reports, on nodes with room for all.
duration: 30s
timeout: 10s
nodes:
  - { count: 2, workers: 5000, serviceTime: 10ms, guard: true }
callers: 2
calls:
  - { weight: 2, route: reads }
  - { weight: 3, route: reports, cost: 200 }
load:
  - { at: 0s, rate: 40/s }
  - { at: 10s, rate: 400/s }
