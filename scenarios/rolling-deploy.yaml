version: 1
description: Guarded nodes restart in turn, and the callers' list never tells of it.
duration: 60s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms, guard: true }
callers: 4
load: 50%
faults:
  - { at: 10s, do: restart, for: 2s, stagger: 7s }
judge: { from: 0s, to: 60s }
