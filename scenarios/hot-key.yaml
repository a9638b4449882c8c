version: 1
description: Half of all calls have the same key, which is three times what its node can do.
duration: 30s
timeout: 1s
nodes: { count: 9 }
callers: 10
calls:
  - { keys: 1 }
  - { keys: 1000 }
load: 70%
