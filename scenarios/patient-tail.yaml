version: 1
description: Service times vary widely, and callers would wait 10 s.
duration: 60s
timeout: 10s
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms, spread: 1.2 }
callers: 4
load: 70%
judge: { from: 5s, to: 60s }
