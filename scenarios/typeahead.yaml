version: 1
description: Three calls in four are abandoned early, on nodes with room for all.
duration: 30s
timeout: 2s
nodes:
  - { count: 3, workers: 200, serviceTime: 300ms, guard: true }
callers: 2
calls:
  - { weight: 1 }
  - { weight: 3, leaveAfter: 100ms }
load: 240/s
