version: 1
description: An outage under 70% load, with more callers than workers.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 50
load: 70%
faults:
  - { at: 20s, do: kill }
  - { at: 30s, do: start, stagger: 3s }
judge: { from: 30s, to: 55s }
