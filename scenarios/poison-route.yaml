version: 1
description: Four calls in five get an error at once from any node.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
calls:
  - { weight: 1 }
  - { weight: 4, answer: error }
load: 60%
judge: { from: 5s, to: 60s }
