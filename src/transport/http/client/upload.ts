/** A request body that can be read only once, recorded up to a limit so that it can be sent again whole. */
import { PassThrough, Readable, type Stream } from 'node:stream';
import { isUint8Array } from 'node:util/types';
import { realClock } from '../../../runtime/clock.js';
import { nextTurn, realTimers } from '../../../runtime/timers.js';

type Source = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

export interface UploadWatcher {
  /** The caller has nothing to send for now. */
  onStall(): void;
  /** `since` is when this reader began. */
  onProgress(since: number): void;
  /** The caller's stream failed, or stood still too long. */
  onFault(error: Error): void;
  /** Runs the caller's code in the caller's async context. */
  inScope<Result>(work: () => Result): Result;
}

function asSource(body: object): Source {
  if (Symbol.asyncIterator in body || Symbol.iterator in body) return body as Source;
  // An old-style stream, such as the form-data package's, can only be piped.
  const piped = new PassThrough();
  return (body as Stream).on('error', (error: Error) => piped.destroy(error)).pipe(piped);
}

export class Upload {
  readonly #source: Source;
  readonly #iterator: AsyncIterator<Uint8Array | string> | Iterator<Uint8Array | string>;
  readonly #limits: { readonly replayBytes: number; readonly bodyIdleMs: number };
  readonly #watcher: UploadWatcher;
  #chunks: Uint8Array[] = [];
  #bytes = 0;
  #isWhole = true;
  #isEnded = false;
  #pulling: Promise<void> | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #readers = 0;

  constructor(body: object, limits: { replayBytes: number; bodyIdleMs: number }, watcher: UploadWatcher) {
    const source = (this.#source = asSource(body));
    this.#iterator = Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
    this.#limits = limits;
    this.#watcher = watcher;
    // A stream that fails while its call is still waiting has nobody else listening.
    if (source instanceof Readable) source.on('error', (error) => watcher.onFault(error));
  }

  get canReplay(): boolean {
    return this.#isWhole;
  }

  /** For a body that is declared small. */
  async readAll(declaredBytes: number): Promise<Uint8Array> {
    while (!this.#isEnded && this.#bytes <= declaredBytes) await this.#pull();
    if (this.#bytes !== declaredBytes) {
      throw new TypeError(`The request's body does not have the ${declaredBytes} bytes that its content-length gives`);
    }
    return this.#chunks.length === 1 ? this.#chunks[0]! : Buffer.concat(this.#chunks);
  }

  /** Reads as much as can be kept, so that a slow sender meanwhile takes up nothing on a node. */
  async readAhead(): Promise<void> {
    while (!this.#isEnded && this.#isWhole && this.#bytes < this.#limits.replayBytes) await this.#pull();
  }

  /** The body from its start. Any earlier reader fails from now on: to end would pass off a part as the whole. */
  read(): AsyncIterable<Uint8Array> {
    return this.#readAs(++this.#readers);
  }

  /** Fails the current reader, so that it cannot read on past what is kept for the next. */
  stopReader(): void {
    this.#readers++;
  }

  /** It will not be sent again, so what has been read can go. */
  stopKeeping(): void {
    this.#isWhole = false;
  }

  /** Lets go of the caller's stream. */
  close(): void {
    this.stopReader();
    this.#chunks = [];
    this.#isWhole = false;
    realTimers.clearTimeout(this.#idleTimer);
    if (this.#isEnded) return;
    if (this.#source instanceof Readable) this.#source.destroy();
    else
      Promise.resolve()
        .then(() => this.#iterator.return?.())
        .catch(() => {});
  }

  async *#readAs(reader: number): AsyncGenerator<Uint8Array> {
    const since = realClock.now();
    for (let next = 0; ;) {
      if (reader === this.#readers && next === this.#chunks.length && !this.#isEnded) {
        const pulling = this.#pull();
        nextTurn(() => pulling === this.#pulling && reader === this.#readers && this.#watcher.onStall());
        await pulling;
      }
      if (reader !== this.#readers) throw new Error('The upload was stopped');
      this.#watcher.onProgress(since);
      const chunk = this.#chunks[next++];
      if (chunk === undefined) return;
      // The newest chunk is in memory anyway, so a body that comes in one piece is kept whatever its size.
      if (next === this.#chunks.length && (!this.#isWhole || this.#bytes - chunk.length > this.#limits.replayBytes)) {
        this.#isWhole = false;
        this.#chunks = [];
        next = 0;
      }
      yield chunk;
    }
  }

  #pull(): Promise<void> {
    return (this.#pulling ??= this.#pullOnce().finally(() => (this.#pulling = undefined)));
  }

  async #pullOnce(): Promise<void> {
    const { bodyIdleMs } = this.#limits;
    const onIdle = (): void => this.#watcher.onFault(new Error(`The request's body stood still for ${bodyIdleMs} ms`));
    if (bodyIdleMs < Infinity) this.#idleTimer = realTimers.setTimeout(onIdle, bodyIdleMs);
    try {
      const step = await this.#watcher.inScope(() => this.#iterator.next());
      if (step.done === true) this.#isEnded = true;
      else if (typeof step.value !== 'string' && !isUint8Array(step.value)) {
        throw new TypeError("The request's body must yield strings or bytes");
      } else {
        // Copied, because a source may fill the same buffer again while we still hold it for a replay.
        const chunk = Buffer.from(step.value);
        this.#chunks.push(chunk);
        this.#bytes += chunk.length;
      }
    } catch (error) {
      this.#watcher.onFault(error as Error);
      throw error;
    } finally {
      realTimers.clearTimeout(this.#idleTimer);
    }
  }
}
