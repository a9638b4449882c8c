/** A histogram of durations that is cheap enough to keep for every call, whether or not anyone looks. */

/** The upper bound of each bucket. One more bucket takes what is above the last. */
export const BOUNDS_MS: readonly number[] = [
  1, 2, 3, 5, 7.5, 10, 15, 20, 30, 50, 75, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000, 10_000, 30_000,
];

export class Timings {
  readonly counts = new Float64Array(BOUNDS_MS.length + 1);
  sumMs = 0;
  #subscribers: ((ms: number) => void)[] | undefined;

  add(ms: number): void {
    let bucket = 0;
    while (bucket < BOUNDS_MS.length && ms > BOUNDS_MS[bucket]!) bucket++;
    this.counts[bucket]!++;
    this.sumMs += ms;
    if (this.#subscribers !== undefined) for (const subscriber of this.#subscribers) subscriber(ms);
  }

  subscribe(subscriber: (ms: number) => void): void {
    (this.#subscribers ??= []).push(subscriber);
  }

  unsubscribe(subscriber: (ms: number) => void): void {
    this.#subscribers = this.#subscribers?.filter((each) => each !== subscriber);
  }
}

/** Takes the durations in a bucket to be evenly spread, as Prometheus does. `null` if there are none. */
export function quantileMs(counts: ArrayLike<number>, quantile: number): number | null {
  let rank = quantile * Array.from(counts).reduce((sum, count) => sum + count, 0);
  if (rank === 0) return null;
  for (const [bucket, upperMs] of BOUNDS_MS.entries()) {
    const lowerMs = BOUNDS_MS[bucket - 1] ?? 0;
    if (rank <= counts[bucket]!) return lowerMs + ((upperMs - lowerMs) * rank) / counts[bucket]!;
    rank -= counts[bucket]!;
  }
  return BOUNDS_MS.at(-1)!;
}
