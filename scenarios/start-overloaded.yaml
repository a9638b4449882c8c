version: 1
description: Three times the capacity from the first call.
duration: 40s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 300%
judge: { from: 0s, to: 40s }
