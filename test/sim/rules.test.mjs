// Each rule of the limit and the queue earns its place here: without it, some case falls under its mark. The marks lie
// just under what the cases reach, and a low one is a known weakness.
import { expect, it } from 'vitest';
import { CASES } from './support/hard-cases.mjs';

const MARKS = {
  'a batch': 0.994,
  'a cold node': 0.994,
  'a short poll, guarded': 0.994,
  'a short poll': 0.994,
  'one route for quick and slow calls, guarded': 0.994,
  'one route for quick and slow calls': 0.994,
  'a surge of mixed costs': 0.92,
  'a surge of mixed costs, guarded': 0.77,
  'a pool that lets newcomers overtake': 0.92,
  'a crowd on slow nodes': 0.53,
  'a cliff, guarded': 0.52,
  'a cliff': 0.69,
  'pauses that look like a cliff': 0.994,
  'a node that fills as it slows, guarded': 0.85,
  'nodes that are slow and full': 0.68,
  'a slowdown with room': 0.994,
  'a slowdown with room, guarded': 0.991,
  'a slowdown that sparse callers meet': 0.992,
  'a slowdown with room, on nodes that pause': 0.984,
  'a slowdown with room, on nodes that pause for longer': 0.92,
  'a slowdown with room, in which a fifth of the calls must time out': 0.77,
  'a slowdown with room, of calls that vary widely': 0.84,
  'a quiet route with room that is rushed, slows and freezes at once': 0.989,
  'callers that share a processor through a long surge': 0.85,
  'callers that share a processor that slows': 0.87,
  'a steep slowdown with room': 0.994,
  'a shared processor, guarded': 0.61,
  'a shared processor': 0.92,
  'a very mild overload, guarded': 0.985,
  'a patient surge, as 400 ms over its median': 0.994,
  'a caller that starts late, as its share of half': 0.87,
  'a patient surge on few workers, as 400 ms over its median': 0.994,
  'a rush on a new route whose calls are quick or very slow': 0.94,
  'a cliff that moves, guarded': 0.23,
  'a queue that creeps up, guarded': 0.982,
  'a surge on a slow pool, guarded': 0.84,
  'a surge on a slow pool whose calls vary, guarded': 0.84,
  'quick calls on a route where half hang': 0.98,
  'quick calls on a route where most hang': 0.994,
  'an outage': 0.994,
  'a crowd on one worker that slows': 0.87,
  'a surge of cheap and dear routes': 0.93,
  'a surge with a rare dear route': 0.83,
  'a surge of cheap and dear routes, guarded': 0.84,
  'a patient crowd in a surge': 0.96,
  'a crowd with little time in an outage': 0.74,
  'a crowd on nodes that slow, with room': 0.95,
};

it.each(Object.keys(CASES))('%s', (name) => {
  expect(CASES[name]()).toBeGreaterThanOrEqual(MARKS[name]);
});
