# A fleet of your own. Copy this file, put in your numbers, and run:
#
#   weirgate sim fleet.yaml --report fleet.html
#
# Only "nodes" and "load" are required. docs/reference/simulation.md lists every key.
version: 1
description: The orders service loses a zone in the middle of a sale.
duration: 2m
timeout: 800ms # What callers allow for a whole call, with its waiting and all its attempts.

# Nodes are numbered from 1, in this order. Each serves workers / serviceTime calls a second.
nodes:
  - { count: 4, workers: 8, serviceTime: 120ms, spread: 0.6 }
  # Older machines, in another zone.
  - { count: 2, workers: 4, serviceTime: 150ms, spread: 0.6, roundTrip: 4ms }

# The processes that call the service. Each has a cluster of its own, and learns alone.
callers: 5

# Nine reads for each write. A write is three times the work, and must not run twice.
calls:
  - { weight: 9, idempotent: true }
  - { weight: 1, cost: 3 }

# Calls a second, or a share of what the whole fleet can serve. Each step holds until the next.
load:
  - { at: 0s, rate: 150/s }
  - { at: 30s, rate: 130% }
  - { at: 1m30s, rate: 150/s }

faults:
  - { at: 50s, do: kill, nodes: [5, 6], for: 25s }
  - { at: 1m40s, do: slow, nodes: 1, factor: 5, for: 10s }

# The figures cover the calls made in this span. The plots show the whole run.
judge: { from: 30s, to: 2m }

# Options of createCluster to try. They run as the policy "custom", beside the defaults.
cluster:
  maxWaiting: 0 # Refuse at once when no node has room.
  breaker: { maxOpenMs: 2s }
