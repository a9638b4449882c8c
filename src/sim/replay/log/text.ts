/** The text of a file of any size, piece by piece. */
import { createReadStream, fstatSync, statSync } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { decoderFor, UnreadableFileError, whyUnreadable } from '../../../config/files/read.js';

export const STANDARD_INPUT = '/dev/stdin';
const GZIP = Buffer.of(0x1f, 0x8b);
/** Enough to tell the format by. */
const START_BYTES = 65_536;
/** The rest of a longer line is left out. */
const MAX_LINE = 65_536;

/** Joins the first pieces, since a pipe may give one byte at a time. */
async function withStart(pieces: AsyncIterable<Buffer>): Promise<[Buffer, AsyncIterable<Buffer>]> {
  const iterator = pieces[Symbol.asyncIterator]();
  let start = Buffer.alloc(0);
  for (let next; start.length < START_BYTES && !(next = await iterator.next()).done;)
    start = Buffer.concat([start, next.value]);
  async function* all(): AsyncGenerator<Buffer> {
    yield start;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [start, all()];
}

/** The first piece is the whole start. `onProgress` is given the share of the file that has been read. */
export async function* textOf(path: string, onProgress: (share: number) => void): AsyncGenerator<string> {
  try {
    // A socket, which some programs give their children, cannot be opened by that name.
    const { size } = path === STANDARD_INPUT ? fstatSync(0) : statSync(path);
    const file = path === STANDARD_INPUT ? process.stdin : createReadStream(path);
    let [start, pieces] = await withStart(file);
    if (start.subarray(0, GZIP.length).equals(GZIP))
      [start, pieces] = await withStart(pipeline(pieces, createGunzip(), () => {}));
    const decoder = decoderFor(start);
    for await (const piece of pieces) {
      yield decoder.decode(piece, { stream: true });
      onProgress(size === 0 ? 0 : file.bytesRead / size);
    }
  } catch (error) {
    const isGzip = (error as NodeJS.ErrnoException).code?.startsWith('Z_') === true;
    throw new UnreadableFileError(
      path,
      isGzip ? 'cannot be unpacked: it is damaged or cut short' : whyUnreadable(error),
    );
  }
}

/** In lots, which spares a promise for each line. */
export async function* linesOf(text: AsyncIterable<string>): AsyncGenerator<string[]> {
  let rest = '';
  for await (const piece of text) {
    // A return at the very end may have its line feed in the next piece.
    const lines = (rest + piece).split(/\r\n|\n|\r(?!$)/);
    rest = lines.pop()!.slice(0, MAX_LINE);
    yield lines;
  }
  yield [rest];
}
