version: 1
description: One tenant's calls are few, but cost fifty times as much as another's on the same route.
duration: 60s
timeout: 2s
nodes: { workers: 8, serviceTime: 10ms, spread: 0.2, guard: true }
callers: { plain: true }
calls:
  - { weight: 160, tenant: quiet, route: query }
  - { weight: 40, tenant: dear, route: query, cost: 50, startAt: 5s }
load: 200/s
judge: { from: 20s }
