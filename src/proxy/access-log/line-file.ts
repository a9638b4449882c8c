/** Appends lines to a file, and never makes its caller wait. What a slow or full disk does not take is kept, up to a limit. */
import { close, constants, fstat, open, type Stats, writev } from 'node:fs';
import { stat } from 'node:fs/promises';
import { promisify } from 'node:util';
import { realClock } from '../../runtime/clock.js';
import { sleep } from '../../runtime/timers.js';
import { ownDescriptor } from '../standard-error.js';

export const STANDARD_OUTPUT = '-';

export interface FileWatcher {
  onFault(error: unknown): void;
  onDropped(lines: number): void;
}

/** Without the last, opening or writing a pipe that nobody reads would hold a thread, and with it the exit. */
const APPEND = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;
const MODE = 0o640;
const STDOUT = 1;
const BATCH_MS = 100;
/** A larger block would come fresh from the kernel each time, page by page. */
const BATCH_BYTES = 65_536;
const MAX_BYTES_PER_CHARACTER = 3;
const MAX_UNWRITTEN_BYTES = 16 * 2 ** 20;
/** A pipe keeps a write of this size in one piece, whoever else writes to it. */
const PIPE_BYTES = 4096;
const RETRY_MS = { pipe: 10, disk: 1000 };
const MAX_CLOSE_MS = 1000;
const NEWLINE = 10;

interface Opened {
  readonly fd: number;
  readonly stats: Stats;
}

async function openAt(path: string): Promise<Opened> {
  const fd = path === STANDARD_OUTPUT ? ownDescriptor(STDOUT) : await promisify(open)(path, APPEND, MODE);
  return { fd, stats: await promisify(fstat)(fd) };
}

export class LineFile {
  readonly path: string;
  readonly #watcher: FileWatcher;
  #file: Opened;
  /** Lines go here at once, since strings that are kept make work for the collector. */
  #batch = Buffer.alloc(0);
  #batchBytes = 0;
  #isFlushDue = false;
  readonly #unwritten: Buffer[] = [];
  #unwrittenBytes = 0;
  #isInLine = false;
  #dropped = 0;
  #writing: Promise<void> | undefined;
  #isClosed = false;

  static async open(path: string, watcher: FileWatcher): Promise<LineFile> {
    return new LineFile(path, await openAt(path), watcher);
  }

  private constructor(path: string, file: Opened, watcher: FileWatcher) {
    this.path = path;
    this.#file = file;
    this.#watcher = watcher;
  }

  /** `line` has no end of its own. */
  append(line: string): void {
    if (this.#unwrittenBytes >= MAX_UNWRITTEN_BYTES || this.#isClosed) {
      this.#dropped++;
      return;
    }
    if (!this.#isFlushDue) realClock.setBackgroundTimer(BATCH_MS, () => this.#flush());
    this.#isFlushDue = true;
    const most = MAX_BYTES_PER_CHARACTER * line.length + 1;
    if (this.#batchBytes + most > this.#batch.length) {
      this.#seal();
      this.#batch = Buffer.allocUnsafeSlow(Math.max(BATCH_BYTES, most));
    }
    const bytes = this.#batch.write(line, this.#batchBytes) + 1;
    this.#batchBytes += bytes;
    this.#unwrittenBytes += bytes;
    this.#batch[this.#batchBytes - 1] = NEWLINE;
  }

  /** Writes what is left, for as long as an exit can wait. */
  async close(): Promise<void> {
    this.#flush();
    await Promise.race([this.#writing, sleep(MAX_CLOSE_MS)]);
    this.#isClosed = true;
    for (const bytes of this.#unwritten) this.#dropped += bytes.toString().split('\n').length - 1;
    this.#tellOfDropped();
    void Promise.resolve(this.#writing).then(() => this.#release());
  }

  #seal(): void {
    if (this.#batchBytes > 0) this.#unwritten.push(this.#batch.subarray(0, this.#batchBytes));
    this.#batch = this.#batch.subarray(this.#batchBytes);
    this.#batchBytes = 0;
  }

  #flush(): void {
    this.#isFlushDue = false;
    this.#seal();
    if (this.#unwritten.length > 0) this.#writing ??= this.#writeAll();
  }

  async #writeAll(): Promise<void> {
    // A rotation that fails leaves the old file, which is better than none.
    const follow = (): Promise<void> => this.#followRotation().catch((error: unknown) => this.#watcher.onFault(error));
    do {
      if (this.#file.stats.isFile()) await follow();
      try {
        await this.#writeSome();
        // Each write wakes another thread, which costs as much as a hundred lines do.
        if (this.#file.stats.isFile() && this.#unwritten.length > 0) await sleep(BATCH_MS);
      } catch (error) {
        const isBusy = (error as NodeJS.ErrnoException).code === 'EAGAIN';
        if (!isBusy) this.#watcher.onFault(error);
        await sleep(isBusy ? RETRY_MS.pipe : RETRY_MS.disk);
      }
      this.#tellOfDropped();
    } while (this.#unwritten.length > 0 && !this.#isClosed);
    this.#writing = undefined;
  }

  async #writeSome(): Promise<void> {
    const { fd, stats } = this.#file;
    const [first] = this.#unwritten;
    if (first === undefined) return;
    const isWhole = stats.isFile() || this.#unwritten.length > 1;
    const pieces = isWhole
      ? [...this.#unwritten]
      : [first.subarray(0, first.lastIndexOf(NEWLINE, PIPE_BYTES - 1) + 1 || undefined)];
    this.#skip((await promisify(writev)(fd, pieces)).bytesWritten);
  }

  #skip(length: number): void {
    this.#unwrittenBytes -= length;
    for (let left = length; left > 0;) {
      const bytes = this.#unwritten.shift()!;
      this.#isInLine = left < bytes.length && bytes[left - 1] !== NEWLINE;
      if (left < bytes.length) this.#unwritten.unshift(bytes.subarray(left));
      left -= bytes.length;
    }
  }

  /** A file that has been moved or deleted is followed by a new one at the path. That takes no signal. */
  async #followRotation(): Promise<void> {
    if (this.path === STANDARD_OUTPUT) return;
    const { ino, dev } = this.#file.stats;
    const now = await stat(this.path).catch(() => undefined);
    if (now?.ino === ino && now.dev === dev) return;
    const opened = await openAt(this.path);
    this.#release();
    this.#file = opened;
    if (!this.#isInLine) return;
    this.#dropped++;
    this.#skip(this.#unwritten[0]!.indexOf(NEWLINE) + 1);
  }

  #release(): void {
    if (this.#file.fd !== STDOUT) close(this.#file.fd, () => {});
  }

  #tellOfDropped(): void {
    if (this.#dropped > 0) this.#watcher.onDropped(this.#dropped);
    this.#dropped = 0;
  }
}
