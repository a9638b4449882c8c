/** `weirgate switch`: sets one fleet switch, or lists them all. */
import { NAME_RULE } from '../../api/features/features.js';
import { type Hold, HOLDS } from '../../policy/hold.js';
import { oneOf } from '../../config/options.js';
import { printable } from '../../text/printable.js';
import { kindOf } from '../../discovery/location.js';
import type { Store } from '../../discovery/registry.js';
import { openStore } from '../../discovery/targets.js';
import {
  keyOf,
  MAX_KEY,
  readSwitch,
  recordText,
  type SwitchName,
  type SwitchRecord,
} from '../../discovery/switches/record.js';
import { SWITCHES_VARIABLE } from '../../discovery/switches/switches.js';
import { readDuration } from '../duration-flag.js';
import { jsonText, tableLines } from '../printing.js';
import { named, UsageError } from '../../terminal/usage-error.js';

export interface SwitchFlags {
  readonly store?: string;
  readonly service?: string;
  readonly for?: string;
  readonly json?: true;
}

type Listed = SwitchName & SwitchRecord;

const MAX_HOLD_MS = 366 * 86_400_000;

export async function runSwitch(name: string | undefined, hold: string | undefined, flags: SwitchFlags): Promise<void> {
  const target = flags.store ?? process.env[SWITCHES_VARIABLE];
  if (!target) throw new UsageError(`Name the store with --store or ${SWITCHES_VARIABLE}, such as k8s://shop/switches`);
  const store = named(() => openStore(target, [flags.store === undefined ? SWITCHES_VARIABLE : '--store']));
  const service =
    flags.service === undefined ? undefined : named(() => NAME_RULE.read(flags.service, ['--service']).trim());
  const isList = name === undefined || (name === 'list' && hold === undefined);
  if (flags.for !== undefined && (isList || hold?.toLowerCase() === 'auto'))
    throw new UsageError('--for goes with on or off');
  if (!isList && flags.json) throw new UsageError('--json goes with the list');
  const work = isList
    ? () => list(store, service, flags.json === true)
    : planChange(store, { name: named(() => NAME_RULE.read(name, ['The name']).trim()), service }, hold, flags.for);

  // Nothing in the registry's client holds the process open.
  const keepAlive = setInterval(() => {}, 1000);
  try {
    await work();
  } catch (error) {
    const { message, code } = error as NodeJS.ErrnoException;
    throw new Error(printable(`${store.name}: ${message || code}`));
  } finally {
    clearInterval(keepAlive);
  }
}

function planChange(
  store: Store,
  which: SwitchName,
  typed: string | undefined,
  lasts: string | undefined,
): () => Promise<void> {
  if (typed === undefined)
    throw new UsageError('Say off, on or auto after the name, as in: weirgate switch refunds off --for 2h');
  // It would be printed and stored, with its password.
  if (kindOf(which.name) !== undefined) throw new UsageError('The name is a URL. A store goes after --store');
  const hold: Hold = named(() => oneOf(HOLDS).read(typed.toLowerCase(), ['The state']));
  const forMs = lasts === undefined ? Infinity : readDuration('--for', lasts);
  if (lasts !== undefined && !(forMs >= 1000 && forMs <= MAX_HOLD_MS))
    throw new UsageError('--for must be from 1s to 366d');
  const key = keyOf(which);
  if (key.length > MAX_KEY) throw new UsageError(`The names make a key longer than the limit of ${MAX_KEY} characters`);
  return async () => {
    const until = Date.now() + forMs;
    await store.write(key, hold === 'auto' ? undefined : recordText({ hold, until }));
    console.log(printable(`${which.name} is ${hold} ${scopeOf(which)}${endOf(until)}.`));
    // The change has been made, whether or not this operator may also read the others.
    const { switches } = await readAll(store).catch(() => ({ switches: [] }));
    for (const other of switches) {
      const hasSay =
        which.service === undefined ? other.service !== undefined : hold === 'auto' && other.service === undefined;
      if (other.name === which.name && hasSay && other.hold !== hold)
        console.log(printable(`It stays ${other.hold} ${scopeOf(other)}${endOf(other.until)}.`));
    }
  };
}

async function list(store: Store, service: string | undefined, asJson: boolean): Promise<void> {
  const { switches: all, problems } = await readAll(store);
  const switches = all.filter((each) => service === undefined || (each.service ?? service) === service);
  for (const problem of problems) console.error(printable(`warning: ${problem}. It is ignored.`));
  if (asJson) {
    const plain = switches.map((each) => ({
      ...each,
      service: each.service ?? null,
      until: timeOf(each.until) ?? null,
    }));
    return console.log(jsonText({ switches: plain }, 2));
  }
  if (switches.length === 0) return console.log('No switch is set.');
  const rows = switches.map((each) => [
    each.name,
    each.service ?? '(all)',
    each.hold,
    timeOf(each.until) ?? 'further notice',
  ]);
  console.log(tableLines([['SWITCH', 'SERVICE', 'HOLD', 'UNTIL'], ...rows]).join('\n'));
}

/** Those that are in force. */
async function readAll(store: Store): Promise<{ switches: Listed[]; problems: string[] }> {
  const reading = new AbortController();
  const entries = await new Promise<ReadonlyMap<string, string>>((done, fail) => {
    store.watch(done, reading.signal).catch(fail);
  }).finally(() => reading.abort());
  const switches: Listed[] = [];
  const problems: string[] = [];
  for (const key of [...entries.keys()].sort()) {
    try {
      switches.push(readSwitch(key, entries.get(key)!));
    } catch (error) {
      problems.push((error as Error).message);
    }
  }
  return { switches: switches.filter(({ until }) => until > Date.now()), problems };
}

const scopeOf = ({ service }: SwitchName): string => (service === undefined ? 'for all services' : `for ${service}`);
const timeOf = (until: number): string | undefined => (until === Infinity ? undefined : new Date(until).toISOString());
const endOf = (until: number): string => (until === Infinity ? '' : `, until ${timeOf(until)}`);
