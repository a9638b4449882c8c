version: 1
description: A job sends 2,800 calls at once, and guarded nodes have time to serve them all.
duration: 15s
timeout: 14s
nodes:
  - { count: 4, workers: 3, serviceTime: 50ms, guard: true }
load: 10%
batches:
  - { at: 3s, count: 2800 }
