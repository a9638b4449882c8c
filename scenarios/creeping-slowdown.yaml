version: 1
description: A guarded node with room to spare gets slower by degrees, until it takes 30 times as long.
duration: 50s
timeout: 5s
nodes:
  - { workers: 2000, serviceTime: 20ms, guard: true }
callers: { count: 2, plain: true }
load: 200/s
faults:
  - { at: 5s, do: slow, factor: 1.5 }
  - { at: 6s, do: slow, factor: 2 }
  - { at: 7s, do: slow, factor: 3 }
  - { at: 8s, do: slow, factor: 4 }
  - { at: 9s, do: slow, factor: 6 }
  - { at: 10s, do: slow, factor: 8 }
  - { at: 11s, do: slow, factor: 11 }
  - { at: 12s, do: slow, factor: 15 }
  - { at: 13s, do: slow, factor: 20 }
  - { at: 14s, do: slow, factor: 25 }
  - { at: 15s, do: slow, factor: 30 }
judge: { from: 5s, to: 50s }
