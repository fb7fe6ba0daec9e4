import { getBorderCharacters, table } from 'table';
import { harmless } from './terminal.ts';

/** Aligned columns with no borders. */
export function formatTable(rows: (string | number)[][]): string {
  const cells = rows.map((row) => row.map((cell) => harmless(String(cell)).replaceAll('\t', ' ')));
  return table(cells, {
    border: getBorderCharacters('void'),
    columnDefault: { paddingLeft: 0, paddingRight: 2 },
    drawHorizontalLine: () => false,
  })
    .replace(/ +$/gm, '')
    .trimEnd();
}
