/** What `weirgate sim` prints, in 80 columns. It is the same on a terminal and in a pipe. */
import type { Comparison } from '../../sim/report/comparison.js';
import { printable } from '../../text/printable.js';
import { COLUMNS, factsOf, notesOf } from '../../sim/report/table.js';
import type { Scenario } from '../../sim/scenario.js';

export const WIDTH = 80;

export function tableText(comparison: Comparison): string {
  const { scenario, runs } = comparison;
  const rows = [
    ['', ...COLUMNS.map(({ heading }) => heading[0])],
    ['Policy', ...COLUMNS.map(({ heading }) => heading[1])],
    ...runs.map(({ policy, result }) => [policy, ...COLUMNS.map(({ cell }) => cell(result))]),
  ];
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]!.length));
  const aligned = (cell: string, i: number): string => (i === 0 ? cell.padEnd(widthOf(i)) : cell.padStart(widthOf(i)));
  return linesOf([
    ...wrapped(scenario.description === '' ? scenario.name : `${scenario.name}: ${scenario.description}`, WIDTH),
    ...factsOf(comparison).flatMap((fact) => wrapped(fact, WIDTH)),
    '',
    ...rows.map((row) => row.map(aligned).join('  ')),
    '',
    ...notesOf(comparison).flatMap((note) => wrapped(note, WIDTH)),
  ]);
}

export function listText(scenarios: readonly Pick<Scenario, 'name' | 'description'>[]): string {
  const indent = Math.max(...scenarios.map(({ name }) => name.length)) + 2;
  return linesOf(
    scenarios.flatMap(({ name, description }) =>
      wrapped(description, WIDTH - indent).map((line, i) => (i === 0 ? name : '').padEnd(indent) + line),
    ),
  );
}

/** Breaks at spaces, and within a word that is longer than a line. */
export function wrapped(text: string, width: number): string[] {
  const line = new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S{1,${width}}`, 'gu');
  return printable(text.replace(/[ \t\n]+/g, ' ')).match(line) ?? [''];
}

export function linesOf(lines: readonly string[]): string {
  return lines.map((line) => `${line.trimEnd()}\n`).join('');
}
