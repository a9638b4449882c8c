version: 1
description: A healthy fleet at 85% load.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 85%
judge: { from: 5s, to: 60s }
