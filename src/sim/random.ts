import type { Random } from '../policy/clock.js';

/** Each caller has one of its own, from `firstCaller` up. */
export const STREAMS = { pools: -2, users: -1, load: 0, network: 1, firstCaller: 2 } as const;

/**
 * A seeded source: a Weyl sequence through MurmurHash3's 32-bit finaliser. Each `stream` of a seed is independent, so
 * that a policy which draws more numbers does not change the load that it is offered.
 */
export function seededRandom(seed: number, stream: number = 0): Random {
  let state = scramble(scramble(seed) + stream);
  // An odd step visits every state. A step of its own keeps one stream from being another one, shifted.
  const step = scramble(state ^ 0x9e3779b9) | 1;
  return () => {
    state = (state + step) | 0;
    return (scramble(state) >>> 0) / 2 ** 32;
  };
}

function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

export function exponential(random: Random): number {
  return -Math.log(1 - random());
}

/** A standard normal value, by the Box-Muller transform. */
export function normal(random: Random): number {
  return Math.sqrt(2 * exponential(random)) * Math.cos(2 * Math.PI * random());
}

/** Returns a function that draws one of `items`, each as often as its weight says. */
export function weightedChoice<T>(items: readonly T[], weightOf: (item: T) => number): (random: Random) => T {
  let total = 0;
  const bounds = items.map((item) => (total += weightOf(item)));
  return (random) => {
    const drawn = random() * total;
    let [low, high] = [0, items.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (drawn < bounds[middle]!) high = middle;
      else low = middle + 1;
    }
    return items[low]!;
  };
}
