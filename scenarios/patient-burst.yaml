version: 1
description: Four times the capacity for 3 s, on guards, from plain callers who would wait 25 s.
duration: 25s
timeout: 25s
nodes:
  - { count: 2, workers: 5, serviceTime: 50ms, guard: true }
callers: { count: 2, plain: true }
load:
  - { at: 0s, rate: 30% }
  - { at: 5s, rate: 400% }
  - { at: 8s, rate: 30% }
judge: { from: 5s, to: 25s }
