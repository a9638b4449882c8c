version: 1
description: Half the nodes are 80 ms of network away.
duration: 60s
timeout: 500ms
nodes:
  - { count: 3, workers: 4, serviceTime: 40ms }
  - { count: 3, workers: 4, serviceTime: 40ms, roundTrip: 80ms }
callers: 4
load: 50%
judge: { from: 5s, to: 60s }
