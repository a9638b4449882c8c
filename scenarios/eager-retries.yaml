version: 1
description: 1,800 users, who ask again as soon as they are refused, on a guarded node that is short of CPU.
duration: 15s
timeout: 10s
nodes:
  - { serviceTime: 0ms, cpuTime: 1ms, guard: true }
callers: { count: 2, plain: true }
users: { count: 1800 }
judge: { from: 3s, to: 15s }
