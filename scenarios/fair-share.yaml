version: 1
description: A surge from two equal callers, one of which joins it 10 s late.
duration: 70s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers:
  - { startAt: 0s }
  - { startAt: 30s }
load:
  - { at: 0s, rate: 70% }
  - { at: 20s, rate: 300% }
  - { at: 50s, rate: 70% }
judge: { from: 35s, to: 50s }
