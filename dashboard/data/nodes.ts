import type { NodeSnapshot } from '../../src/cluster/snapshot.js';
import { percent } from '../../src/text/numbers.js';
import type { Tone } from '../mark.js';

export interface NodeRow extends NodeSnapshot {
  readonly tone: Tone;
  readonly label: string;
  readonly detail: string;
  readonly recentAttempts: number;
}

const LABELS = { 'in-service': 'In service', ramping: 'Ramping', trial: 'On trial', out: 'Out' };
const INTENDED = new Set<NodeSnapshot['cause']>(['held', 'draining', 'unlisted', 'starting', 'unverified']);
const GRAVEST_FIRST: readonly Tone[] = ['error', 'warn', 'paused', 'ok'];

export function rowsOf(nodes: readonly NodeSnapshot[], earlier: readonly NodeSnapshot[]): NodeRow[] {
  const attemptsBefore = new Map(earlier.map((node) => [node.address, attemptsOf(node)]));
  return nodes.map((node) => {
    const attempts = attemptsOf(node);
    const before = attemptsBefore.get(node.address) ?? 0;
    return {
      ...node,
      tone: toneOf(node),
      label: LABELS[node.state],
      detail: node.state === 'ramping' ? `at ${percent(node.share)}` : (node.cause ?? ''),
      // A node that left the list and came back counts from zero.
      recentAttempts: attempts < before ? attempts : attempts - before,
    };
  });
}

export function troubledFirst(rows: readonly NodeRow[]): NodeRow[] {
  return rows.toSorted((a, b) => GRAVEST_FIRST.indexOf(a.tone) - GRAVEST_FIRST.indexOf(b.tone));
}

export const isUsable = ({ state }: NodeSnapshot): boolean => state === 'in-service' || state === 'ramping';

function toneOf({ state, cause }: NodeSnapshot): Tone {
  if (state === 'out') return INTENDED.has(cause) ? 'paused' : 'error';
  return state === 'in-service' ? 'ok' : 'warn';
}

const attemptsOf = ({ outcomes }: NodeSnapshot): number => Object.values(outcomes).reduce((sum, each) => sum + each);
