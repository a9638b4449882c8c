version: 1
description: Nearly all calls on a route are polls that their callers end after 2 s, and the rest are answered at once.
duration: 40s
timeout: 10s
nodes:
  - { workers: 50, serviceTime: 20ms, guard: true }
callers: { count: 2, plain: true }
calls:
  - { weight: 1, route: events }
  - { weight: 300, route: events, answer: never, leaveAfter: 2s }
load: 200/s
