version: 1
description: A healthy fleet whose service times vary widely.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms, spread: 1.2 }
callers: 4
load: 60%
judge: { from: 5s, to: 60s }
