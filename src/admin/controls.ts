/** What an operator can overrule. Each control takes a JSON body, and applies to the parts that the body selects. */
import type { Component } from '../api/components.js';
import { readAddress } from '../config/address.js';
import { BREAKER_HOLDS, type BreakerHold, type Hold, HOLDS, NODE_HOLDS, type NodeHold } from '../policy/hold.js';
import { milliseconds, oneOf, type Rule, type Rules, type Schema, section, text } from '../config/options.js';
import { shown } from '../text/shown.js';
import type { Kind } from '../telemetry/event-log.js';
import { Problem } from './problem.js';
import { type Named, ofKind } from './watched.js';

interface Control {
  /** The form of its body. */
  readonly schema: Schema;
  apply(parts: readonly Named[], body: unknown): unknown;
}

interface Selection {
  name?: string;
  kind?: Kind;
}

const SELECTION: Rules<Selection> = { name: text(), kind: oneOf(['cluster', 'guard', 'breaker', 'throttle']) };
const NODE = section<Selection & { address: string; hold: NodeHold }>(
  { ...SELECTION, address: text(), hold: oneOf(NODE_HOLDS) },
  ['address', 'hold'],
);
const FEATURE = section<Selection & { feature: string; hold: Hold; forMs?: number }>(
  { ...SELECTION, feature: text(), hold: oneOf(HOLDS), forMs: milliseconds(1) },
  ['feature', 'hold'],
);
// Nobody means to open every breaker at once.
const BREAKER = section<Selection & { hold: BreakerHold }>({ ...SELECTION, hold: oneOf(BREAKER_HOLDS) }, [
  'name',
  'hold',
]);
const OBSERVE_ONLY = section<Selection & { hold: Hold }>({ ...SELECTION, hold: oneOf(HOLDS) }, ['hold']);
const DRAIN = section(SELECTION);

export const CONTROLS: Readonly<Record<string, Control>> = {
  '/hold/node': control(NODE, (parts, { address, hold, ...selection }) => {
    const { id } = readAddress(address, ['address']);
    const held = selected(parts, selection, 'cluster').filter((part) => part.holdNode(id, hold));
    return applied(held, `No cluster uses the node ${shown(id)}`);
  }),
  '/hold/feature': control(FEATURE, (parts, { feature, hold, forMs, ...selection }) => {
    const held = selected(parts, selection, 'guard').filter((part) => part.holdFeature(feature, hold, forMs));
    return applied(held, `No guard has the feature ${shown(feature)}`);
  }),
  '/hold/breaker': control(BREAKER, (parts, { hold, ...selection }) => {
    const chosen = selected(parts, selection, 'guard', 'breaker');
    for (const part of chosen) part.holdBreaker(hold);
    return applied(chosen);
  }),
  '/hold/observe-only': control(OBSERVE_ONLY, (parts, { hold, ...selection }) => {
    const chosen = selected(parts, selection, 'cluster', 'guard');
    for (const part of chosen) part.holdObserveOnly(hold);
    return applied(chosen);
  }),
  '/drain': control(DRAIN, async (parts, selection) => {
    const drains = selected(parts, selection, 'guard').flatMap(
      ({ name, drain }) => drain?.().then((report) => [name, report] as const) ?? [],
    );
    if (drains.length === 0) throw new Problem(404, 'An outbound listener drains only when the proxy stops');
    return Object.fromEntries(await Promise.all(drains));
  }),
};

function control<Body>(rule: Rule<Body>, apply: (parts: readonly Named[], body: Body) => unknown): Control {
  return { schema: rule.schema, apply: (parts, body) => apply(parts, rule.read(body, [])) };
}

function selected<Some extends Kind>(
  parts: readonly Named[],
  { name, kind }: Selection,
  ...kinds: Some[]
): Named<Extract<Component, { kind: Some }>>[] {
  const matching = parts.filter((part) => (name ?? part.name) === part.name && (kind ?? part.kind) === part.kind);
  const chosen = ofKind(matching, ...kinds);
  if (chosen.length > 0) return chosen;
  throw new Problem(404, `There is no ${kinds.join(' or ')}${name === undefined ? '' : ` named ${shown(name)}`}`);
}

function applied(parts: readonly Named[], ifNone: string = ''): { applied: Selection[] } {
  if (parts.length === 0) throw new Problem(404, ifNone);
  return { applied: parts.map(({ kind, name }) => ({ kind, name })) };
}
