/** Tables and JSON for a terminal, whoever wrote the text in them. */
import { printable } from '../text/printable.js';

export type Row = readonly (string | number)[];

/** A longer cell pushes the rest of its own row aside, and leaves the other rows as they are. */
const WIDEST_COLUMN = 80;

export function tableLines(rows: readonly Row[]): string[] {
  const table = rows.map((row) => row.map((cell) => printable(String(cell))));
  const widths: number[] = [];
  for (const row of table)
    row.forEach(({ length }, i) => (widths[i] = Math.max(widths[i] ?? 0, Math.min(length, WIDEST_COLUMN))));
  return table.map((row) =>
    row
      .map((cell, i) => cell.padEnd(widths[i]!))
      .join('  ')
      .trimEnd(),
  );
}

/** JSON leaves some control characters as they are. */
export function jsonText(value: unknown, indent: number): string {
  return JSON.stringify(value, null, indent).split('\n').map(printable).join('\n');
}
