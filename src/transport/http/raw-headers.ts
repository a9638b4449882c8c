/** Headers as undici gives them: names and values in turn, in the order and the case of the wire. */
export type RawHeaders = Buffer[];

export function indexOfHeader(raw: RawHeaders, lowerCaseName: string, from: number = 0): number {
  for (let i = from; i < raw.length; i += 2) {
    const name = raw[i]!;
    // Comparing lengths first means that an ordinary response has hardly any name decoded.
    if (name.length === lowerCaseName.length && name.toString('latin1').toLowerCase() === lowerCaseName) return i;
  }
  return -1;
}

export function headerValue(raw: RawHeaders, lowerCaseName: string): string | undefined {
  const index = indexOfHeader(raw, lowerCaseName);
  return index < 0 ? undefined : raw[index + 1]!.toString('latin1');
}

export function headerValues(raw: RawHeaders, lowerCaseName: string): string[] {
  const values: string[] = [];
  for (let i = indexOfHeader(raw, lowerCaseName); i >= 0; i = indexOfHeader(raw, lowerCaseName, i + 2))
    values.push(raw[i + 1]!.toString('latin1'));
  return values;
}

export function decodeHeaders(raw: RawHeaders): string[] {
  return raw.map((part) => part.toString('latin1'));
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
