version: 1
description: One call in 50 gets no answer from any node.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
calls:
  - { weight: 49 }
  - { weight: 1, answer: never }
load: 60%
judge: { from: 5s, to: 60s }
