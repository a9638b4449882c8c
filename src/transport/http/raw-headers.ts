/** Headers as they were read: names and values in turn. undici gives bytes, and `node:http2` gives them as latin1 text. */
export type RawHeaders = (Buffer | string)[];

export const textOf = (part: Buffer | string): string => (typeof part === 'string' ? part : part.toString('latin1'));

export function indexOfHeader(raw: RawHeaders, lowerCaseName: string, from: number = 0): number {
  for (let i = from; i < raw.length; i += 2) {
    const name = raw[i]!;
    // Comparing lengths first means that an ordinary response has hardly any name decoded.
    if (name.length === lowerCaseName.length && textOf(name).toLowerCase() === lowerCaseName) return i;
  }
  return -1;
}

export function headerValue(raw: RawHeaders, lowerCaseName: string): string | undefined {
  const index = indexOfHeader(raw, lowerCaseName);
  return index < 0 ? undefined : textOf(raw[index + 1]!);
}

export function headerValues(raw: RawHeaders, lowerCaseName: string): string[] {
  const values: string[] = [];
  for (let i = indexOfHeader(raw, lowerCaseName); i >= 0; i = indexOfHeader(raw, lowerCaseName, i + 2))
    values.push(textOf(raw[i + 1]!));
  return values;
}

export const decodeHeaders = (raw: RawHeaders): string[] => raw.map(textOf);

export function encodeHeaders(raw: RawHeaders): Buffer[] {
  if (typeof raw[0] !== 'string') return raw as Buffer[];
  return raw.map((part) => Buffer.from(textOf(part), 'latin1'));
}

export function headersByName(raw: RawHeaders): Record<string, string> {
  const headers = Object.create(null) as Record<string, string>;
  const decoded = decodeHeaders(raw);
  for (let i = 0; i < decoded.length; i += 2) {
    const name = decoded[i]!.toLowerCase();
    headers[name] = name in headers ? `${headers[name]}, ${decoded[i + 1]}` : decoded[i + 1]!;
  }
  return headers;
}

export const hasNoBody = (status: number): boolean => status < 200 || status === 204 || status === 304;
