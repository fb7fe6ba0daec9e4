// The results as Markdown.
import { type Measurement, unitOf } from './cases/index.ts';
import { COLUMNS, type Comparison } from './comparisons.ts';
import type { Target } from './targets.ts';

type FigureOf = (measurement: Measurement) => number;

/** In every case that overhead decides, how many times better than BullMQ sandboxed on Postgres we aim to be. */
const LEAD = 2;

function number(figure: number): string {
  return figure.toLocaleString('en', { maximumSignificantDigits: 3 });
}

function show(measurement: Measurement, figure: number): string {
  return `${number(figure)} ${unitOf(measurement)}`;
}

function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

export function comparisonTable(comparisons: Comparison[], figureOf: FigureOf): string {
  const rows = comparisons.map(({ title, cells, byOverhead }) => {
    const ours = (cells['pg-runner'] ?? cells['pg-runner, retryOnCrash']) as Measurement;
    const theirs = cells['BullMQ sandboxed, Postgres'];
    const unit = unitOf(ours);
    const lead = theirs && (figureOf(ours) / figureOf(theirs)) ** (unit === 'jobs/s' ? 1 : -1);
    const figures = COLUMNS.map((column) => cells[column]).map((cell) => (cell ? number(figureOf(cell)) : ''));
    const verdict = lead === undefined ? '' : `${lead.toFixed(2)}x${byOverhead && lead < LEAD ? ', missed' : ''}`;
    return [title, unit, ...figures, verdict];
  });
  return table(['Case', 'Unit', ...COLUMNS, 'Lead'], rows);
}

export function targetTable(targets: Target[], figureOf: FigureOf): string {
  const rows = targets.map(({ title, ours, against, atLeast, atMost }) => {
    const figure = against ? figureOf(ours) / figureOf(against) : figureOf(ours);
    const comparison = against
      ? [against.title ?? against.contender, show(against, figureOf(against)), `${figure.toFixed(2)}x`]
      : ['', '', ''];
    const bound = atLeast ?? atMost;
    const met = figure >= (atLeast ?? 0) && figure <= (atMost ?? Infinity);
    const verdict =
      bound === undefined
        ? ['', '']
        : [`${atLeast ? '≥' : '≤'} ${against ? `${bound}x` : show(ours, bound)}`, met ? 'met' : 'missed'];
    return [title, show(ours, figureOf(ours)), ...comparison, ...verdict];
  });
  return table(['Case', 'pg-runner', 'Against', 'Its figure', 'Ratio', 'Target', 'Result'], rows);
}
