version: 1
description: One tenant asks a guarded node for three times what it can do, beside four quiet ones.
duration: 40s
timeout: 1s
nodes: { workers: 8, serviceTime: 40ms, spread: 0.2, guard: true }
callers: { plain: true }
calls:
  - { weight: 80, tenant: quiet, tenantIds: 4 }
  - { weight: 600, tenant: noisy, startAt: 5s }
load: 680/s
judge: { from: 10s }
