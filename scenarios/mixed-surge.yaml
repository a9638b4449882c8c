version: 1
description: Three times the capacity, where a third of the calls on one route cost 50 times as much.
duration: 60s
timeout: 10s
nodes:
  - { workers: 16, serviceTime: 10ms }
calls:
  - { weight: 2, route: query }
  - { weight: 1, route: query, cost: 50 }
load:
  - { at: 0s, rate: 60% }
  - { at: 10s, rate: 300% }
judge: { from: 20s, to: 50s }
