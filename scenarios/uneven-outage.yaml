version: 1
description: An outage under 80% load, on nodes of very different sizes.
duration: 60s
timeout: 500ms
nodes:
  - { workers: 1, serviceTime: 40ms }
  - { workers: 2, serviceTime: 40ms }
  - { workers: 2, serviceTime: 40ms }
  - { workers: 4, serviceTime: 40ms }
  - { workers: 7, serviceTime: 40ms }
  - { workers: 8, serviceTime: 40ms }
callers: 4
load: 80%
faults:
  - { at: 20s, do: kill }
  - { at: 30s, do: start, stagger: 3s }
judge: { from: 30s, to: 55s }
