/** Headers as Node reads them: names and values in turn, in the order and the case of the wire, with a letter for each byte. */
export type RawHeaders = string[];

export function indexOfHeader(raw: readonly string[], lowerCaseName: string, from: number = 0): number {
  for (let i = from; i < raw.length; i += 2) {
    const name = raw[i]!;
    // Comparing lengths first means that hardly any name is converted.
    if (name.length === lowerCaseName.length && name.toLowerCase() === lowerCaseName) return i;
  }
  return -1;
}

export function headerValue(raw: RawHeaders, lowerCaseName: string): string | undefined {
  const index = indexOfHeader(raw, lowerCaseName);
  return index < 0 ? undefined : raw[index + 1];
}

export function headerValues(raw: RawHeaders, lowerCaseName: string): string[] {
  const values: string[] = [];
  for (let i = indexOfHeader(raw, lowerCaseName); i >= 0; i = indexOfHeader(raw, lowerCaseName, i + 2))
    values.push(raw[i + 1]!);
  return values;
}

/** As undici's handlers take them. */
export const encodeHeaders = (raw: RawHeaders): Buffer[] => raw.map((part) => Buffer.from(part, 'latin1'));

export function headersByName(raw: RawHeaders): Record<string, string> {
  const headers = Object.create(null) as Record<string, string>;
  for (let i = 0; i < raw.length; i += 2) {
    const name = raw[i]!.toLowerCase();
    headers[name] = name in headers ? `${headers[name]}, ${raw[i + 1]}` : raw[i + 1]!;
  }
  return headers;
}

export const hasNoBody = (status: number): boolean => status < 200 || status === 204 || status === 304;
