version: 1
description: All nodes fail everything for 20 s, and the calls may be retried.
duration: 70s
timeout: 500ms
nodes:
  - { count: 6, workers: 4, serviceTime: 40ms }
callers: 4
calls:
  - { idempotent: true }
load: 70%
faults:
  - { at: 20s, do: fail, for: 20s }
judge: { from: 48s, to: 70s }
