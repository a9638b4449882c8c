version: 1
description: One call in 20 costs 50 times as much as the others.
duration: 60s
timeout: 3s
nodes:
  - { count: 3, workers: 32, serviceTime: 40ms }
callers: 4
calls:
  - { weight: 19 }
  - { weight: 1, cost: 50 }
load: 60%
judge: { from: 5s, to: 60s }
