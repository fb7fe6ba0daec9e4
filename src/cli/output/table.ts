import stringWidth from 'fast-string-width';
import { escapeControls } from './terminal.ts';

const GAP = 2;

/** Aligned columns with no borders, and one line for each row. */
export function formatTable(rows: (string | number)[][]): string {
  const cells = rows.map((row) => row.map((cell) => escapeControls(String(cell)).replace(/[\t\n]/g, ' ')));
  const widths: number[] = [];
  for (const row of cells)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, stringWidth(cell));
  const pad = (cell: string, column: number) => cell + ' '.repeat((widths[column] ?? 0) - stringWidth(cell) + GAP);
  return cells.map((row) => row.map(pad).join('').trimEnd()).join('\n');
}
