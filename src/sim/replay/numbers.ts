/** Arithmetic on millions of values, with no object for each. */

export function indicesWhere(length: number, isWanted: (i: number) => boolean): Uint32Array {
  const indices = new Uint32Array(length);
  let count = 0;
  for (let i = 0; i < length; i++) if (isWanted(i)) indices[count++] = i;
  return indices.subarray(0, count);
}

/** `NaN` for no values. */
export function quantileOf(values: Float32Array | Float64Array, quantile: number): number {
  return values.toSorted()[Math.min(values.length - 1, Math.floor(quantile * values.length))] ?? NaN;
}

export function meanOf(indices: Uint32Array, valueOf: (i: number) => number): number {
  return indices.reduce((sum, i) => sum + valueOf(i), 0) / indices.length;
}

/** How many of the sorted values are at most `value`. */
export function countUpTo(sorted: Float64Array, value: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle]! <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** From `first` up to, and without, `end`. */
export interface Span {
  readonly first: number;
  readonly end: number;
  readonly weight: number;
}

/** The run of sorted times, no longer than `lengthMs`, that weighs most. */
export function heaviestSpan(timesMs: Float64Array, lengthMs: number, weightOf: (i: number) => number = () => 1): Span {
  let best: Span = { first: 0, end: 0, weight: -1 };
  for (let first = 0, last = 0, weight = 0; last < timesMs.length; last++) {
    weight += weightOf(last);
    while (timesMs[last]! - timesMs[first]! >= lengthMs) weight -= weightOf(first++);
    if (weight > best.weight) best = { first, end: last + 1, weight };
  }
  return best;
}
