/** A kubeconfig's `as` fields, with which a user acts as another. */

type User = Readonly<Record<string, unknown>>;

export function impersonationHeaders(user: User): Record<string, string[]> {
  const extra = user['as-user-extra'] ?? {};
  if (typeof extra !== 'object' || Array.isArray(extra))
    throw new Error("The kubeconfig's as-user-extra must be a map of lists");
  const given: [header: string, values: string[]][] = [
    ['impersonate-user', valuesOf(user['as'])],
    ['impersonate-uid', valuesOf(user['as-uid'])],
    ['impersonate-group', valuesOf(user['as-groups'])],
    ...Object.entries(extra).map(([key, values]): [string, string[]] => [extraHeader(key), valuesOf(values)]),
  ];
  const headers = Object.fromEntries(given.filter(([, values]) => values.length > 0));
  if (Object.keys(headers).length > 0 && headers['impersonate-user']?.length !== 1)
    throw new Error('The kubeconfig must name one user in "as", to go with as-groups, as-uid or as-user-extra');
  return headers;
}

/** The API server reads a header's bytes as UTF-8, and Node writes one byte for each character. */
function valuesOf(field: unknown): string[] {
  const values = [field].flat().filter(Boolean);
  if (!values.every((value) => typeof value === 'string'))
    throw new Error("The kubeconfig's as, as-uid, as-groups and as-user-extra must hold text");
  return values.map((value) => Buffer.from(value).toString('latin1'));
}

/** `encodeURIComponent` leaves brackets, which no header's name can have. */
function extraHeader(key: string): string {
  return `impersonate-extra-${encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29')}`;
}
