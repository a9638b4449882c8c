// The checks, and what has been found against each.
const CHECKS = {
  once: 'every call ends exactly once',
  inTime: 'every call ends in time',
  ranOnce: 'no POST runs twice',
  refusals: 'no refused POST ran',
  bodies: 'no damaged body passes for whole',
  counters: 'the counters add up',
  quiet: 'no process warns, throws or dies',
  faults: 'every kind of fault is met',
  share: 'most calls succeed under faults',
  calm: 'all calls succeed once the faults stop',
  sockets: 'sockets return',
  timers: 'timers return',
  objects: 'objects and the entries of maps return',
  heap: 'the heap returns',
};
const MAX_SHOWN = 8;

export class Verdict {
  #found = new Map();
  #onAbandon;
  /** Resolves if the run cannot go on. */
  abandoned = new Promise((resolve) => (this.#onAbandon = resolve));

  get isClean() {
    return this.#found.size === 0;
  }

  fail(check, finding) {
    const found = this.#found.get(check) ?? { count: 0, first: [] };
    this.#found.set(check, found);
    if (++found.count <= MAX_SHOWN) found.first.push(finding);
  }

  abandon(check, finding) {
    this.fail(check, finding);
    this.#onAbandon();
  }

  lines(isComplete) {
    return Object.entries(CHECKS).flatMap(([check, claim]) => {
      const found = this.#found.get(check);
      if (found === undefined) return `${isComplete ? 'ok  ' : '?   '} ${claim}`;
      return [`FAIL ${claim} (${found.count} found)`, ...found.first.map((finding) => `       ${finding}`)];
    });
  }
}
