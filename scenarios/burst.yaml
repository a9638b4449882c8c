version: 1
description: Eight times the capacity for half a second, with time to serve it all.
duration: 40s
timeout: 10s
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load:
  - { at: 0s, rate: 20% }
  - { at: 20s, rate: 800% }
  - { at: 20.5s, rate: 20% }
judge: { from: 20s, to: 40s }
