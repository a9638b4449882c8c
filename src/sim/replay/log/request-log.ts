/** The requests of a log, in the order of its lines. Each takes 24 bytes. */
import { type Entry, type Fate, FATES } from './entry.js';

export const MAX_REQUESTS = 5_000_000;
/** A scanner makes up paths without end. */
export const MAX_NAMES = 5000;
const MAX_ROUTE = 200;
const IS_END = 1;
const LACKS_UNIT = 2;
/** The format's place among `formats` is in the flags above these. */
const FORMAT_SHIFT = 2;

/** Whatever is not written takes no memory, so each can have its full length from the start. */
export class RequestLog {
  length = 0;
  readonly timesMs = new Float64Array(MAX_REQUESTS);
  /** `NaN` where the log has none. */
  readonly durations = new Float32Array(MAX_REQUESTS);
  readonly waitsMs = new Float32Array(MAX_REQUESTS);
  readonly timeoutsMs = new Float32Array(MAX_REQUESTS);
  readonly routes = new Uint16Array(MAX_REQUESTS);
  readonly routeNames: string[] = ['*'];
  readonly formats: string[] = [];
  /** When each node was first and last heard of. */
  readonly nodes = new Map<string, { fromMs: number; toMs: number }>();
  /** For each format, how many more of its times are whole seconds than are not. */
  readonly #wholeLead: number[] = [];
  readonly #fates = new Uint8Array(MAX_REQUESTS);
  readonly #flags = new Uint8Array(MAX_REQUESTS);
  readonly #routeNumbers = new Map([['*', 0]]);

  add({ format, timeMs, isEnd, route, fate, duration, lacksUnit, waitMs, node, timeoutMs }: Entry): void {
    const i = this.length++;
    this.timesMs[i] = timeMs;
    this.durations[i] = duration ?? NaN;
    this.waitsMs[i] = waitMs ?? 0;
    this.timeoutsMs[i] = timeoutMs ?? NaN;
    this.routes[i] = this.#routeNumbers.get(route) ?? this.#addRoute(route);
    this.#fates[i] = FATES.indexOf(fate);
    if (!this.formats.includes(format)) this.formats.push(format);
    const place = this.formats.indexOf(format);
    this.#flags[i] = (isEnd === true ? IS_END : 0) | (lacksUnit === true ? LACKS_UNIT : 0) | (place << FORMAT_SHIFT);
    this.#wholeLead[place] = (this.#wholeLead[place] ?? 0) + (timeMs % 1000 === 0 ? 1 : -1);
    if (node !== undefined) this.#noteNode(node, timeMs);
  }

  fateOf(i: number): Fate {
    return FATES[this.#fates[i]!]!;
  }

  isEnd(i: number): boolean {
    return (this.#flags[i]! & IS_END) !== 0;
  }

  /** Whether its time tells only the second, as most of its format's do. */
  isCoarse(i: number): boolean {
    return this.timesMs[i]! % 1000 === 0 && this.#wholeLead[this.#flags[i]! >> FORMAT_SHIFT]! > 0;
  }

  lacksUnit(i: number): boolean {
    return (this.#flags[i]! & LACKS_UNIT) !== 0;
  }

  #addRoute(route: string): number {
    if (this.routeNames.length > MAX_NAMES || route.length > MAX_ROUTE) return 0;
    const name = ownCopy(route);
    this.#routeNumbers.set(name, this.routeNames.length);
    return this.routeNames.push(name) - 1;
  }

  #noteNode(node: string, timeMs: number): void {
    const known = this.nodes.get(node);
    if (known !== undefined)
      Object.assign(known, { fromMs: Math.min(known.fromMs, timeMs), toMs: Math.max(known.toMs, timeMs) });
    else if (this.nodes.size < MAX_NAMES)
      this.nodes.set(ownCopy(node.slice(0, MAX_ROUTE)), { fromMs: timeMs, toMs: timeMs });
  }
}

/** A part of a string keeps the whole in memory, which here is a large piece of the file. */
export const ownCopy = (text: string): string => Buffer.from(text).toString();
