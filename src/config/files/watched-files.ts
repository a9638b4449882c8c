/** Files that have been read, and whether they have changed since. */
import { type BigIntStats, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { readBytes } from './read.js';

const MISSING = 'missing';

export class WatchedFiles {
  readonly #stamps = new Map<string, string>();

  /** Stamps the file first, so that a change during the reading is seen as one. */
  read(path: string): Buffer {
    let stamp = MISSING;
    try {
      stamp = stampOf(statSync(path, { bigint: true }));
    } catch {
      // The reading says why.
    }
    this.#stamps.set(path, stamp);
    return readBytes(path);
  }

  /** `undefined` while every file is as it was read. Otherwise, text that differs with each further change. */
  async change(): Promise<string | undefined> {
    const paths = [...this.#stamps.keys()];
    const stamps = await Promise.all(paths.map((path) => stat(path, { bigint: true }).then(stampOf, () => MISSING)));
    return stamps.some((stamp, i) => stamp !== this.#stamps.get(paths[i]!)) ? stamps.join() : undefined;
  }
}

/** `stat` follows links, so the swapped link of a Kubernetes volume shows as another inode. A pipe cannot be read twice. */
function stampOf(stats: BigIntStats): string {
  return stats.isFile() ? [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join(' ') : 'no file';
}

const POLL_MS = 500;

/**
 * Polls, since file events miss swapped links and network mounts. It waits for a change to hold still for one poll, so
 * that a half-written file is not read, nor a certificate without its new key.
 */
export async function untilChanged(current: () => WatchedFiles, signal?: AbortSignal): Promise<void> {
  for (let seen: string | undefined; ;) {
    await sleep(POLL_MS, undefined, { ref: false, ...(signal && { signal }) });
    const files = current();
    const change = await files.change();
    if (change !== undefined && change === seen && files === current()) return;
    seen = change;
  }
}
