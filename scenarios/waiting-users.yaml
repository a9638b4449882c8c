version: 1
description: 500 users, who each wait for their answer, keep a guarded node full.
duration: 20s
timeout: 8s
nodes:
  - { workers: 10, serviceTime: 50ms, guard: true }
callers: { count: 2, plain: true }
users: { count: 500, pause: 150ms }
