/**
 * How the workers behind one admin port find each other: each leaves a note in a folder that only their user can open.
 * They cannot go through their primary, which under PM2 is not ours.
 */
import { createHash, randomBytes } from 'node:crypto';
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Timer } from '../../policy/clock.js';
import { realClock } from '../../runtime/clock.js';
import type { Target } from '../ask.js';

/** Its target is an endpoint that it has to itself. */
export interface Worker extends Target {
  readonly id: string;
  readonly pid: number;
}

const NOTE = '.worker';
const OWNER_ONLY = 0o700;
/** Something may clean the temporary folder. */
const RENEW_MS = 10_000;
const CHECK_MS = 1000;
/** By then even a busy worker has looked. */
const DOUBT_MS = 5000;

export class Roll {
  readonly #folder: string;
  readonly #own: Worker;
  #timer: Timer | undefined;
  #signedAt = 0;
  #lostAt = -Infinity;

  /** Throws if the folder cannot be used. */
  constructor(sharedUrl: string, own: Target) {
    const key = createHash('sha256').update(`${process.getuid?.()} ${sharedUrl}`).digest('hex').slice(0, 16);
    this.#folder = join(tmpdir(), `weirgate-${process.ppid}-${key}`);
    this.#own = { ...own, pid: process.pid, id: `${process.pid}-${randomBytes(4).toString('hex')}` };
    this.#sign();
    this.#renewLater();
    process.on('exit', this.leave);
  }

  get workers(): Worker[] {
    const living = [this.#own];
    for (const [id, worker] of this.read<Worker>(NOTE)) {
      if (!isAlive(worker.pid)) this.strike(id);
      else if (id !== this.#own.id) living.push(worker);
    }
    return living.sort((a, b) => a.pid - b.pid);
  }

  /** Whether the notes have lately been removed, and the others may not have written theirs again. */
  get isInDoubt(): boolean {
    this.#keepSigned();
    return realClock.now() - this.#lostAt < DOUBT_MS;
  }

  strike(id: string): void {
    this.remove(id + NOTE);
  }

  /** The files with this ending, each under the rest of its name. Another worker may remove one meanwhile. */
  read<Content>(ending: string): [string, Content][] {
    return (unlessGone(() => readdirSync(this.#folder)) ?? [])
      .filter((name) => name.endsWith(ending))
      .flatMap((name): [string, Content][] => {
        const text = unlessGone(() => readFileSync(join(this.#folder, name), 'utf8'));
        return text === undefined ? [] : [[name.slice(0, -ending.length), JSON.parse(text) as Content]];
      });
  }

  /** In one step, so that nobody reads a part of it. */
  write(name: string, content: unknown): void {
    mkdirSync(this.#folder, { recursive: true, mode: OWNER_ONLY });
    const { uid, mode } = lstatSync(this.#folder);
    if (process.getuid !== undefined && (uid !== process.getuid() || (mode & 0o777) !== OWNER_ONLY))
      throw new Error(`${this.#folder} is open to another user`);
    const draft = join(this.#folder, `${this.#own.id}.draft`);
    writeFileSync(draft, JSON.stringify(content));
    renameSync(draft, join(this.#folder, name));
  }

  remove(name: string): void {
    rmSync(join(this.#folder, name), { force: true });
  }

  readonly leave = (): void => {
    this.#timer?.cancel();
    process.off('exit', this.leave);
    try {
      this.strike(this.#own.id);
      if (this.workers.length === 1) rmSync(this.#folder, { recursive: true, force: true });
    } catch {
      // What is left does no harm, and an exit must not fail for it.
    }
  };

  #sign(): void {
    this.write(this.#own.id + NOTE, this.#own);
    this.#signedAt = realClock.now();
  }

  #keepSigned(): void {
    const now = realClock.now();
    if (!existsSync(join(this.#folder, this.#own.id + NOTE))) this.#lostAt = now;
    try {
      if (this.#lostAt === now || now - this.#signedAt >= RENEW_MS) this.#sign();
    } catch {
      // As on a full disk. An old note stands, and a missing one keeps it in doubt.
    }
  }

  #renewLater(): void {
    this.#timer = realClock.setBackgroundTimer(CHECK_MS, () => {
      this.#renewLater();
      this.#keepSigned();
    });
  }
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function unlessGone<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    return undefined;
  }
}
