/** Edits headers in the form of Node's `rawHeaders`: names and values in turn. */
import { indexOfHeader } from './raw-headers.js';

/** RFC 9110, section 7.6.1. `Expect` is answered by the server that parsed the request. */
const HOP_BY_HOP = new Set([
  'connection',
  'expect',
  'keep-alive',
  'proxy-connection',
  'te',
  'transfer-encoding',
  'upgrade',
]);
const USUAL_CONNECTION = /^(keep-alive|close)$/i;

export function endToEnd(headers: readonly string[]): string[] {
  const kept: string[] = [];
  let named: string[] | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i]!.toLowerCase();
    const value = headers[i + 1]!;
    if (!HOP_BY_HOP.has(name)) kept.push(headers[i]!, value);
    // The one thing in `TE` that is true of the next hop too.
    else if (name === 'te' && /\btrailers\b/i.test(value)) kept.push(headers[i]!, 'trailers');
    else if (name === 'connection' && !USUAL_CONNECTION.test(value)) (named ??= []).push(value);
  }
  if (named === undefined) return kept;
  const dropped = new Set(
    named
      .join()
      .toLowerCase()
      .split(/\s*,\s*/),
  );
  dropped.delete('te');
  return kept.filter((_, i) => !dropped.has(kept[i - (i % 2)]!.toLowerCase()));
}

/** Returns the same list if the header is not in it. */
export function withoutHeader(headers: string[], lowerCaseName: string): string[] {
  if (indexOfHeader(headers, lowerCaseName) < 0) return headers;
  return headers.filter((_, i) => headers[i - (i % 2)]!.toLowerCase() !== lowerCaseName);
}

/** A copy with these in place of their like. Their names are in lower case. */
export function withHeaders(headers: readonly string[], added: Readonly<Record<string, string>>): string[] {
  const others = headers.filter((_, i) => !Object.hasOwn(added, headers[i - (i % 2)]!.toLowerCase()));
  return others.concat(Object.entries(added).flat());
}

export function onlyHeader(headers: readonly string[], lowerCaseName: string): string[] {
  return headers.filter((_, i) => headers[i - (i % 2)]!.toLowerCase() === lowerCaseName);
}

/** As HTTP/1.1 writes them. */
export function asLines(headers: readonly string[]): string {
  let lines = '';
  for (let i = 0; i < headers.length; i += 2) lines += `${headers[i]}: ${headers[i + 1]}\r\n`;
  return lines;
}
