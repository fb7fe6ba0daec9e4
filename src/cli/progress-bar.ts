import { oneLine } from './terminal.ts';

const WIDTH = 30;

/** A number is a percentage. An object may have `percent`, or `done` and `total`, and a `message`. */
export function describeProgress(value: unknown): string {
  const { percent = value, done, total, message } = Object(value);
  const isCount = typeof done === 'number' && typeof total === 'number' && total > 0;
  const share = isCount ? done / total : typeof percent === 'number' ? percent / 100 : undefined;
  if (share === undefined) return oneLine(typeof value === 'string' ? value : JSON.stringify(value), 70);
  const bounded = Math.min(Math.max(share, 0), 1);
  const bar = '█'.repeat(Math.round(bounded * WIDTH)).padEnd(WIDTH, '░');
  const details = [isCount && `${done}/${total}`, typeof message === 'string' && message].filter(Boolean).join(' ');
  return `${bar} ${`${Math.floor(bounded * 100 + 1e-9)}`.padStart(3)}% ${oneLine(details, 40)}`.trimEnd();
}
