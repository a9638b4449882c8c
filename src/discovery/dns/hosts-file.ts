/** The names that the machine knows without DNS. Node's queries pass over this file. */
import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { readText } from '../../config/files/read.js';
import { isOwnShortage } from '../../runtime/descriptors.js';

const SYSTEM_PATH =
  process.platform === 'win32' ? `${process.env['SystemRoot']}\\System32\\drivers\\etc\\hosts` : '/etc/hosts';

/** Reads the file once, and returns what gives a name's addresses. A `family` of 0 is both. */
export function readHostsFile(family: number, path: string = SYSTEM_PATH): (name: string) => string[] {
  const byName = new Map<string, Set<string>>();
  for (const line of textOf(path).split('\n')) {
    const [address = '', ...names] = line.replace(/#.*/, '').trim().split(/\s+/);
    // No URL can hold an address with a zone.
    if (isIP(address) === 0 || address.includes('%') || (family !== 0 && isIP(address) !== family)) continue;
    for (const name of names.map(keyOf)) byName.set(name, (byName.get(name) ?? new Set<string>()).add(address));
  }
  return (name) => [...(byName.get(keyOf(name)) ?? [])];
}

const keyOf = (name: string): string => name.toLowerCase().replace(/\.$/, '');

/** A file that is too large, as a block list may be, or that we may not read, must not keep DNS from being asked. */
function textOf(path: string): string {
  try {
    return existsSync(path) ? readText(path) : '';
  } catch (error) {
    if (isOwnShortage(error)) throw error;
    return '';
  }
}
