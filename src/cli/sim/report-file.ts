import { accessSync, closeSync, constants, openSync, realpathSync, statSync, unlinkSync, writeFileSync } from 'node:fs';
import { UsageError } from '../../terminal/usage-error.js';

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'its folder does not exist',
  ENOTDIR: 'its folder is a file',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
  EROFS: 'the file system is read-only',
  ENOSPC: 'the disk is full',
};

/** Finds out before the run whether the report can be written, and leaves the path as it was. */
export function checkReportPath(path: string, input: { readonly path: string; readonly kind: string }): void {
  // As in `--report --json`, where the name was left out.
  if (path === '' || path.startsWith('-')) throw new UsageError(`--report needs a file's name, but got "${path}"`);
  try {
    const existing = statSync(path, { bigint: true, throwIfNoEntry: false });
    const source = statSync(input.path, { bigint: true });
    // By identity, since links and a file system that ignores case give one file many names.
    if (existing?.isFile() && existing.dev === source.dev && existing.ino === source.ino)
      throw new Error(`it is the ${input.kind}`);
    // Opening and closing a named pipe would tell its reader that the report is over.
    if (existing?.isFIFO()) return accessSync(path, constants.W_OK);
    closeSync(openSync(path, 'a'));
    if (existing === undefined) unlinkSync(realpathSync(path));
  } catch (error) {
    throw new UsageError(cannotWrite(path, error));
  }
}

export function writeReport(path: string, page: string): void {
  try {
    writeFileSync(path, page);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EPIPE') throw new UsageError(cannotWrite(path, error));
  }
}

function cannotWrite(path: string, error: unknown): string {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return `The report cannot be written to ${path}: ${REASONS[code] ?? message}`;
}
