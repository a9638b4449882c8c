version: 1
description: All nodes die under 70% load, and return one by one.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
load: 70%
faults:
  - { at: 20s, do: kill }
  - { at: 30s, do: start, stagger: 3s }
judge: { from: 30s, to: 55s }
