version: 1
description: Three times the capacity for 15 s, from plain callers, on guarded nodes that are short of CPU.
duration: 30s
timeout: 1s
nodes:
  - { count: 2, serviceTime: 0ms, cpuTime: 5ms, guard: true }
callers: { count: 2, plain: true }
load:
  - { at: 0s, rate: 60% }
  - { at: 5s, rate: 300% }
  - { at: 20s, rate: 60% }
judge: { from: 5s, to: 30s }
