import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { latency, NO_VALUE, percentage } from '../../src/text/numbers.js';
import { printable } from '../../src/text/printable.js';
import { Card } from '../card.js';
import { useSend } from '../controls/commands.js';
import { isUsable, type NodeRow, troubledFirst } from '../data/nodes.js';
import { State } from '../mark.js';
import { FEW, useShortlist } from '../shortlist.js';
import { isPointedAt, useSteady } from '../steady.js';
import { Text } from '../text.js';

const COLUMNS = {
  Node: 'Its address',
  State: 'Whether it gets calls, and if not, why',
  Running: 'How many calls it has now',
  Latency: 'The average of its last few answers',
  Share: 'Its part of the attempts in the last few seconds',
};

export function Nodes({ cluster, rows }: { cluster: string; rows: readonly NodeRow[] }): VNode {
  const send = useSend();
  const body = useRef<HTMLTableSectionElement>(null);
  const isMany = rows.length > FEW;
  const list = useShortlist(
    isMany ? troubledFirst(rows) : rows,
    'nodes',
    ({ address, label, detail }) => `${address} ${label} ${detail}`,
  );
  const isInUse = isPointedAt(body.current) || body.current?.matches(':focus-within') === true;
  const steady = useSteady(list.shown, isInUse, list.choice);
  // New nodes join at the end, where they move no row.
  const added = isMany ? [] : list.shown.filter((row) => !steady.some(({ address }) => address === row.address));
  const current = new Map(rows.map((row) => [row.address, row]));
  const usable = rows.filter(isUsable).length;
  const attempts = rows.map(({ recentAttempts }) => recentAttempts);
  const scale = { total: attempts.reduce((sum, each) => sum + each, 0), most: Math.max(1, ...attempts) };

  const toggle = (row: NodeRow): void => {
    const hold = row.cause === 'held' ? 'auto' : 'out';
    const warning = {
      question: `Take out ${row.address}?`,
      consequence: 'It is the last usable node, so calls will be refused until a node is back.',
      verb: 'Take it out',
    };
    const isLast = isUsable(row) ? usable === 1 : usable === 0 && row.state === 'trial';
    send('hold/node', { name: cluster, address: row.address, hold }, isLast ? warning : undefined);
  };

  const order = isInUse ? ', order held' : ', troubled first';
  return (
    <Card title="Nodes" hint={`${usable} of ${rows.length} usable${isMany ? order : ''}`} tools={list.filter}>
      {isMany && <Overview rows={rows} />}
      <table class="nodes">
        <thead>
          <tr>
            {Object.entries(COLUMNS).map(([name, meaning]) => (
              <th key={name} scope="col" title={meaning}>
                {name}
              </th>
            ))}
            <th scope="col" aria-label="Control" />
          </tr>
        </thead>
        <tbody ref={body}>
          {[...steady, ...added].map((row) => (
            <Row key={row.address} row={current.get(row.address) ?? gone(row)} {...scale} onToggle={toggle} />
          ))}
        </tbody>
      </table>
      {list.footer}
    </Card>
  );
}

function gone(row: NodeRow): NodeRow {
  return { ...row, state: 'out', tone: 'paused', label: 'Gone', detail: 'unlisted', running: 0, recentAttempts: 0 };
}

/** It repeats the table for the eye, so screen readers skip it. */
function Overview({ rows }: { rows: readonly NodeRow[] }): VNode {
  return (
    <div class="overview" aria-hidden="true">
      {rows.map(({ address, tone, label, detail }) => (
        <i key={address} class={tone} title={printable(`${address}: ${label} ${detail}`)} />
      ))}
    </div>
  );
}

interface RowProps {
  row: NodeRow;
  total: number;
  most: number;
  onToggle: (row: NodeRow) => void;
}

function Row({ row, total, most, onToggle }: RowProps): VNode {
  const verb = row.cause === 'held' ? 'Put back' : 'Take out';
  return (
    <tr>
      <th scope="row">
        <Text>{row.address}</Text>
      </th>
      <td>
        <State tone={row.tone}>
          {row.label} <span class="hint">{row.detail}</span>
        </State>
      </td>
      <td data-label="Running">{row.running}</td>
      <td data-label="Latency">{row.latencyMs > 0 ? latency(row.latencyMs) : NO_VALUE}</td>
      <td data-label="Share">
        <span class="bar" style={{ '--filled': `${(100 * row.recentAttempts) / most}%` }} />
        <span class="share">{percentage(row.recentAttempts, total)}</span>
      </td>
      <td>
        <button aria-label={printable(`${verb} ${row.address}`)} onClick={() => onToggle(row)}>
          {verb}
        </button>
      </td>
    </tr>
  );
}
