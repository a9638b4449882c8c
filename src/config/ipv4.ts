/**
 * URL parsers and the system's resolver read `127.5.7` as 127.5.0.7, `010` as octal, and `0x7f000001` or `2130706433`
 * as a whole address. Whoever types one of these has hardly meant the machine that it leads to.
 */

const SCHEME = /^(?:https?:[/\\]*|[a-z][a-z\d+.-]*:\/\/)/i;
const DIGITS_AND_DOTS = /^[\d.]+$/;

/** Takes a host, `host:port` or a URL, as it was typed. The answer completes a sentence about it, and shows none of it. */
export function ipv4Mistake(address: string): string | undefined {
  const [authority = ''] = address
    .trim()
    .replace(SCHEME, '')
    .split(/[/\\?#]/, 1);
  const [host = ''] = authority.slice(authority.lastIndexOf('@') + 1).split(':', 1);
  const read = URL.canParse(`http://${host}`) ? new URL(`http://${host}`).hostname : undefined;
  if (!DIGITS_AND_DOTS.test(read ?? host)) return undefined;
  // Zeros in front do no harm where octal gives the same, as in 192.168.001.001.
  const decimal = host.replace(/\.$/, '').replace(/(?<=^|\.)0+(?=\d)/g, '');
  if (decimal === read) return undefined;
  return 'has a malformed IPv4 address, which could be read as another. Write four numbers from 0 to 255, with no zero in front';
}
