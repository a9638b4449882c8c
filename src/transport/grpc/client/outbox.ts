/** A call's outgoing messages, kept up to a limit so that another attempt can send them from the start. */
import type { ChannelCall } from './channels.js';

export type MessageContext = Parameters<ChannelCall['sendMessageWithContext']>[0];

interface Letter {
  readonly message: Buffer;
  readonly flags: number | undefined;
  /** Tells the application that it may write the next. */
  onWritten: MessageContext['callback'];
}

interface Reader {
  readonly call: ChannelCall;
  next: number;
  isWriting: boolean;
  hasClosed: boolean;
}

/** Empty messages take memory too. */
const BYTES_PER_LETTER = 64;
/** What a plain call of grpc-js takes after its end. With no limit, an endless source would be read for ever. */
const MAX_DISCARDED_BYTES = 2 ** 20;

export class Outbox {
  readonly #mostBytes: number;
  #letters: Letter[] = [];
  #bytes = 0;
  #isWhole = true;
  #isClosed = false;
  /** Set once the call has ended. */
  #discardedBytes: number | undefined;
  /** There are two only for a call with one message, which is always kept. */
  #readers: readonly Reader[] = [];

  constructor(mostBytes: number) {
    this.#mostBytes = mostBytes;
  }

  get canReplay(): boolean {
    return this.#isWhole;
  }

  add({ callback, flags }: MessageContext, message: Buffer): void {
    if (this.#discardedBytes !== undefined) {
      this.#discardedBytes += message.length + BYTES_PER_LETTER;
      if (callback !== undefined && this.#discardedBytes <= MAX_DISCARDED_BYTES) process.nextTick(callback);
      return;
    }
    // The newest is in memory anyway, so a call with one message is kept whatever its size.
    if (this.#bytes > this.#mostBytes) this.stopKeeping();
    this.#bytes += message.length + BYTES_PER_LETTER;
    this.#letters.push({ message, flags, onWritten: callback });
    for (const reader of this.#readers) this.#write(reader);
  }

  close(): void {
    this.#isClosed = true;
    for (const reader of this.#readers) this.#write(reader);
  }

  sendTo(call: ChannelCall): void {
    const reader = { call, next: 0, isWriting: false, hasClosed: false };
    this.#readers = [...this.#readers, reader];
    this.#write(reader);
  }

  stopSendingTo(call: ChannelCall): void {
    this.#readers = this.#readers.filter((reader) => reader.call !== call);
  }

  /** The call has ended. A writer that awaits its writes must get past them to hear of that. */
  discard(): void {
    this.#readers = [];
    this.#discardedBytes = 0;
    for (const { onWritten } of this.#letters) if (onWritten !== undefined) process.nextTick(onWritten);
    this.#letters = [];
  }

  stopKeeping(): void {
    // Between two attempts every letter is still needed.
    if (this.#readers.length > 0) this.#isWhole = false;
  }

  /** grpc-js takes one message at a time. */
  #write(reader: Reader): void {
    if (reader.hasClosed || !this.#readers.includes(reader)) return;
    if (!this.#isWhole) {
      const written = reader.next - (reader.isWriting ? 1 : 0);
      this.#letters = this.#letters.slice(written);
      reader.next -= written;
    }
    const letter = reader.isWriting ? undefined : this.#letters[reader.next];
    if (letter !== undefined) {
      reader.next++;
      reader.isWriting = true;
      const callback = (): void => {
        if (!this.#readers.includes(reader)) return;
        const { onWritten } = letter;
        letter.onWritten = undefined;
        reader.isWriting = false;
        onWritten?.();
        this.#write(reader);
      };
      reader.call.sendMessageWithContext(
        { callback, ...(letter.flags !== undefined && { flags: letter.flags }) },
        letter.message,
      );
    }
    if (!this.#isClosed || reader.next < this.#letters.length || reader.hasClosed) return;
    reader.hasClosed = true;
    reader.call.halfClose();
  }
}
