/** One end of a connection that never leaves the process, with as much of `net.Socket` as HTTP clients use. */
import { Duplex } from 'node:stream';
import { afterPromises, realTimers } from '../../../runtime/timers.js';

export class MemorySocket extends Duplex {
  readonly connecting = false;
  timeout: number | undefined;
  #peer!: MemorySocket;
  /** The peer's write that waits for us to read. */
  #onRead: (() => void) | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  static pair(): [MemorySocket, MemorySocket] {
    const ends: [MemorySocket, MemorySocket] = [new MemorySocket(), new MemorySocket()];
    ends[0].#peer = ends[1];
    ends[1].#peer = ends[0];
    return ends;
  }

  get peer(): MemorySocket {
    return this.#peer;
  }

  override _read(): void {
    const onRead = this.#onRead;
    this.#onRead = undefined;
    onRead?.();
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: () => void): void {
    const peer = this.#peer;
    this.#idleTimer?.refresh();
    // A real socket never delivers inside the write, and HTTP parsers rely on that. Nor does it keep the buffer.
    const copy = Buffer.from(chunk);
    afterPromises(() => {
      peer.#idleTimer?.refresh();
      if (copy.length === 0 || peer.destroyed || peer.push(copy)) done();
      else peer.#onRead = done;
    });
  }

  override _final(done: () => void): void {
    this.#peer.push(null);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    realTimers.clearTimeout(this.#idleTimer);
    this.#idleTimer = undefined;
    this._read();
    // After an orderly end the peer still reads what was sent. Otherwise it must hear at once, even if it is paused.
    const peer = this.#peer;
    afterPromises(() => {
      if (peer.readableEnded || !this.writableFinished) peer.destroy();
      else peer.once('end', () => peer.destroy());
    });
    done(error);
  }

  setTimeout(timeoutMs: number, onTimeout?: () => void): this {
    realTimers.clearTimeout(this.#idleTimer);
    this.timeout = timeoutMs;
    this.#idleTimer = timeoutMs > 0 ? realTimers.setTimeout(() => this.emit('timeout'), timeoutMs).unref() : undefined;
    if (onTimeout !== undefined) this[timeoutMs > 0 ? 'once' : 'off']('timeout', onTimeout);
    return this;
  }

  setNoDelay(): this {
    return this;
  }

  setKeepAlive(): this {
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}
