/** A fleet as lines of text. */
import type { Paint } from '../../../terminal/terminal.js';
import { latency, NO_VALUE, roughly } from '../../../text/numbers.js';
import { printable } from '../../../text/printable.js';
import type { Table } from '../tables.js';
import { healthLine, linesOfTables } from '../text.js';
import { type Fleet, refusalsInWords } from './summary.js';

const MAX_NAMED = 3;

export function fleetLines(fleet: Fleet, mostRows: number, paint: Paint): string[] {
  const tables = [services(fleet), disputes(fleet), processes(fleet)].filter(({ rows }) => rows.length > 0);
  return [
    healthLine(fleet.level, fleet.time, paint),
    ...fleet.findings.map((finding) => `  ${printable(finding)}`),
    ...linesOfTables(tables, mostRows, paint),
  ];
}

function services(fleet: Fleet): Table {
  const rows = fleet.services.map((service) => [
    service.name,
    `${service.processes} ${service.kind === 'guard' ? 'serving' : 'calling'}`,
    ...[service.offered, service.served, service.failed, service.refused].map(roughly),
    latency(service.p99Ms),
    refusalsInWords(service) || NO_VALUE,
  ]);
  const headings = ['SERVICE', 'PROCESSES', 'CALLS/S', 'SERVED', 'FAILED', 'REFUSED', 'P99', 'REFUSED SO FAR'];
  return { noun: 'service', headings, rows };
}

function disputes(fleet: Fleet): Table {
  const named = (callers: readonly string[]): string =>
    callers.slice(0, MAX_NAMED).join(', ') +
    (callers.length > MAX_NAMED ? ` and ${callers.length - MAX_NAMED} more` : '');
  const rows = fleet.disputes.flatMap(({ service, node, views }) =>
    views.map(({ state, callers }) => [node, service, state, named(callers)]),
  );
  return { noun: 'view', headings: ['DISPUTED NODE', 'OF', 'STATE', 'FOR THE CALLERS'], rows };
}

function processes(fleet: Fleet): Table {
  const rows = fleet.processes.map(({ address, level, message }) => [address, level, message ?? '']);
  return { noun: 'endpoint', headings: ['PROCESS', 'HEALTH', 'WHY'], rows };
}
