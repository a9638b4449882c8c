/** A file with one address on each line, or with a JSON list of them. */
import { resolve } from 'node:path';
import { decode, ENCODINGS, UNDECODED } from '../config/files/read.js';
import { untilChanged, WatchedFiles } from '../config/files/watched-files.js';
import { type Location, requireKnownSettings, requirePlain } from './location.js';
import type { NodeSource } from './registry.js';

/** A bracket that opens no IPv6 address. It counts on any line, or JSON under a comment would pass for lines. */
const JSON_LINE = /^[ \t]*(\{|\[(?![\da-f]*:))/im;

export function fileNodes(location: Location): NodeSource {
  const { name, authority, path, fail } = location;
  requirePlain(location);
  requireKnownSettings(location, []);
  if (authority + path === '') fail('names no file');
  const file = resolve(pathOfFile(location, process.platform === 'win32'));
  return {
    name,
    async watch({ update, signal }) {
      for (;;) {
        const files = new WatchedFiles();
        update(addressesIn(decode(files.read(file)), file));
        await untilChanged(() => files, signal);
      }
    },
  };
}

/** Not `fileURLToPath`, which has no relative paths, and drops what follows a "#". */
export function pathOfFile({ authority, path }: Location, isWindows: boolean): string {
  if (/^(localhost)?$/i.test(authority)) return isWindows ? path.replace(/^\/(?=[a-z]:)/i, '') : path;
  const isShare = isWindows && path !== '' && /^\w[\w.-]*$/.test(authority);
  return (isShare ? '//' : '') + authority + path;
}

function addressesIn(text: string, file: string): string[] {
  const isJson = JSON_LINE.test(text);
  const lines = text.split(/[\r\n]+/).map((line) => (isJson ? line : line.replace(/(^|\s)#.*/, '').trim()));
  if (text.includes('\0') || lines.some((line) => line.includes(UNDECODED)))
    throw new Error(`${file} is not text in ${ENCODINGS}`);
  if (!isJson) return lines.filter((line) => line !== '');
  try {
    const list: unknown = JSON.parse(text);
    if (Array.isArray(list)) return list as string[];
  } catch {
    // The parser's message quotes the text, which may hold a password.
  }
  throw new Error(
    `${file} must hold one address on each line, or a JSON list of addresses with no comment and no comma at its end`,
  );
}
