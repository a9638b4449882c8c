version: 1
description: Quick and slow calls share one route, and rise together on nodes with room for all.
duration: 30s
timeout: 10s
nodes:
  - { count: 2, workers: 5000, serviceTime: 10ms, guard: true }
callers: 2
calls:
  - { weight: 2, route: query }
  - { weight: 3, route: query, cost: 200 }
load:
  - { at: 0s, rate: 40/s }
  - { at: 10s, rate: 400/s }
