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
  'a surge of mixed costs, guarded': 0.74,
  'a pool that lets newcomers overtake': 0.92,
  'a crowd on slow nodes': 0.56,
  'a cliff, guarded': 0.44,
  'a cliff': 0.69,
  'pauses that look like a cliff': 0.994,
  'a node that fills as it slows, guarded': 0.69,
  'nodes that are slow and full': 0.67,
  'a slowdown with room': 0.994,
  'a slowdown with room, guarded': 0.99,
  'a slowdown that sparse callers meet': 0.992,
  'a slowdown with room, on nodes that pause': 0.96,
  'a steep slowdown with room': 0.994,
  'a shared processor, guarded': 0.51,
  'a shared processor': 0.94,
  'a very mild overload, guarded': 0.981,
  'a patient surge, as 400 ms over its median': 0.994,
  'a caller that starts late, as its share of half': 0.68,
  'a patient surge on few workers, as 400 ms over its median': 0.994,
  'a patient surge from sparse callers, as 400 ms over its median': 0.26,
  'a rush on a new route whose calls are quick or very slow': 0.94,
  'a cliff that moves, guarded': 0.23,
  'a queue that creeps up, guarded': 0.982,
  'a surge on a slow pool, guarded': 0.84,
  'an outage': 0.994,
  'a crowd on one worker that slows': 0.89,
  'a surge of cheap and dear routes': 0.83,
  'a surge with a rare dear route': 0.77,
  'a surge of cheap and dear routes, guarded': 0.75,
  'a patient crowd in a surge': 0.94,
  'a crowd with little time in an outage': 0.77,
  'a crowd on nodes that slow, with room': 0.94,
};

it.each(Object.keys(CASES))('%s', (name) => {
  expect(CASES[name]()).toBeGreaterThanOrEqual(MARKS[name]);
});
