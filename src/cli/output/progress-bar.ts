import { progressOf } from '../../job/api/progress-display.ts';
import { oneLine } from './terminal.ts';

const WIDTH = 30;

export function describeProgress(value: unknown): string {
  const { percent, text } = progressOf(value);
  if (percent === undefined) return oneLine(text, 70);
  const bar = '█'.repeat(Math.round((percent / 100) * WIDTH)).padEnd(WIDTH, '░');
  return `${bar} ${`${Math.floor(percent)}`.padStart(3)}% ${oneLine(text, 40)}`.trimEnd();
}
