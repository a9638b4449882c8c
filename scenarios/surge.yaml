version: 1
description: Three times the capacity for 30 s.
duration: 70s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load:
  - { at: 0s, rate: 70% }
  - { at: 20s, rate: 300% }
  - { at: 50s, rate: 70% }
judge: { from: 20s, to: 70s }
