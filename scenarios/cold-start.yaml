version: 1
description: The first calls time out on a cold node, which has room for all once it is warm.
duration: 13s
timeout: 200ms
nodes:
  - { workers: 400, serviceTime: 20ms, warmUp: { for: 3s, factor: 1000 } }
load: 100/s
judge: { from: 3s, to: 13s }
