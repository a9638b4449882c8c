version: 1
description: Made-up bursts from a file, on guards, from plain callers with time to wait.
duration: 30s
timeout: 12s
nodes:
  - { count: 2, workers: 3, serviceTime: 50ms, spread: 0, guard: true }
callers: { count: 2, plain: true }
arrivals: bursty-trace.csv
