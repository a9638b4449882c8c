/** The search list of resolv.conf(5). The system's lookup applies it to addresses, but Node's queries for SRV do not. */
import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { readText } from '../../config/files/read.js';

const MAX_NDOTS = 15;

/** The full names that `name` may stand for, in the order in which the system would try them. */
export function searchOrder(name: string, path: string = '/etc/resolv.conf'): string[] {
  if (name.endsWith('.')) return [name];
  // A file that cannot be read just now must not pass for an empty one, or the public name would come first.
  const text = existsSync(path) ? readText(path) : '';
  const { LOCALDOMAIN, RES_OPTIONS = '' } = process.env;
  const lines = [...text.split('\n'), `options ${RES_OPTIONS}`].map((line) => wordsOf(line.replace(/[#;].*/, '')));
  const [, ...inFile] = lines.findLast(([key]) => key === 'search' || key === 'domain') ?? [];
  const configured = LOCALDOMAIN === undefined ? inFile : wordsOf(LOCALDOMAIN);
  const domains = configured.length > 0 ? configured : wordsOf(hostname().replace(/^[^.]*\.?/, ''));
  const options = lines.flatMap((words) => (words[0] === 'options' ? words : []));
  const ndots = Number(options.findLast((option) => /^ndots:\d+$/.test(option))?.slice('ndots:'.length) ?? 1);
  const searched = domains.map((domain) => `${name}.${domain.replace(/^\./, '')}`.replace(/\.$/, ''));
  const isLikelyFull = name.split('.').length > Math.min(ndots, MAX_NDOTS);
  return [...new Set(isLikelyFull ? [name, ...searched] : [...searched, name])];
}

const wordsOf = (text: string): string[] => text.match(/\S+/g) ?? [];
