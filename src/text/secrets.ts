/** The form of an address that may be shown. Not by `URL`, since a mistyped address must lose its secrets too. */

const SCHEME = /^[a-z\d+.-]*:\/\//i;
/** With the signs that people put in place of the "?". */
const START_OF_SETTINGS = /[?#]|[&;]\w+=/;

/** Keeps the scheme, the host and the path. */
export function withoutSecrets(address: string): string {
  const scheme = SCHEME.exec(address)?.[0] ?? '';
  // A password may hold any character, so it is the last "@" that ends it.
  const at = address.lastIndexOf('@');
  const settings = address.search(START_OF_SETTINGS);
  // Either the "?" is in a password or the "@" is in a token, so neither side is safe to show.
  if (settings >= 0 && settings < at) return `${scheme}...`;
  const upToSettings = settings < 0 ? address : `${address.slice(0, settings + 1)}...`;
  return at < 0 ? upToSettings : `${scheme}...${upToSettings.slice(at)}`;
}

/** For one value that may be anything, such as a name or a mistyped option. An address in it runs to its end. */
export function withoutAddressSecrets(value: string): string {
  const [slashes, at] = [value.indexOf('://'), value.indexOf('@')];
  const start = at < 0 || (slashes >= 0 && slashes < at) ? slashes : value.lastIndexOf(' ', at) + 1;
  const isAddress = slashes >= 0 || (at >= 0 && /^[^/:]+:/.test(value.slice(start, value.lastIndexOf('@'))));
  return isAddress ? value.slice(0, start) + withoutSecrets(value.slice(start)) : value;
}
