version: 1
description: The caller's own process stops for longer than its timeout, every 10 s, on a healthy fleet.
duration: 45s
timeout: 500ms
nodes:
  - { count: 3, workers: 40, serviceTime: 100ms }
load: 200/s
faults:
  - { at: 10s, do: pause, for: 800ms, every: 10s }
judge: { from: 5s, to: 45s }
