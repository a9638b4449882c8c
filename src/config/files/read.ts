/** Reads a small file. */
import { closeSync, openSync, readSync } from 'node:fs';

const MAX_BYTES = 1024 * 1024;
const REASONS: Record<string, string> = {
  EISDIR: 'it is a folder',
  ENOENT: 'there is no such file',
  ENOTDIR: 'there is no such file',
  EACCES: 'this user may not read it',
};

/** A mistake of the user's. Its message says all that there is to say. */
export class FileError extends Error {}

export class UnreadableFileError extends FileError {
  /** Without the file's name. */
  readonly reason: string;

  constructor(path: string, reason: string) {
    super(`${path} ${reason}`);
    this.reason = reason;
  }
}

export function readText(path: string): string {
  return decode(readBytes(path));
}

/** Reads no further than the limit, since the path may be a pipe or a device. */
export function readBytes(path: string): Buffer {
  const buffer = Buffer.alloc(MAX_BYTES + 1);
  let length = 0;
  try {
    const file = openSync(path, 'r');
    try {
      for (let read = 1; read > 0 && length < buffer.length; length += read)
        read = readSync(file, buffer, length, buffer.length - length, null);
    } finally {
      closeSync(file);
    }
  } catch (error) {
    throw new UnreadableFileError(path, whyUnreadable(error));
  }
  if (length > MAX_BYTES) throw new UnreadableFileError(path, 'is larger than the limit of 1 MiB');
  return buffer.subarray(0, length);
}

export function whyUnreadable(error: unknown): string {
  const { code = 'it has no usable name' } = error as NodeJS.ErrnoException;
  return `cannot be read: ${REASONS[code] ?? code}`;
}

export const ENCODINGS = 'UTF-8, or UTF-16 with a byte order mark';
/** What `decode` puts for bytes of another encoding. In a comment they do no harm, so it is for a parser to refuse them. */
export const UNDECODED = '\ufffd';

/** The Encoding Standard's "decode". `TextDecoder` lacks it, and does not let a byte order mark choose the encoding. */
export function decode(bytes: Buffer): string {
  // Loaded only now, since most processes read no file.
  return (require('#encoding') as { legacyHookDecode(bytes: Buffer): string }).legacyHookDecode(bytes);
}

/** As `decode`, for a file that is read in pieces. */
export function decoderFor(start: Buffer): InstanceType<typeof TextDecoder> {
  const { getBOMEncoding } = require('#encoding') as { getBOMEncoding: (bytes: Buffer) => string | null };
  return new TextDecoder(getBOMEncoding(start) ?? 'utf-8');
}
