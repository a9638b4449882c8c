version: 1
description: Three times the capacity on guarded nodes. A tenth of the calls is critical, and the rest sheddable.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms, guard: true }
callers: 4
calls:
  - { weight: 1, criticality: critical }
  - { weight: 9, criticality: sheddable }
load: 300%
judge: { from: 0s, to: 60s }
