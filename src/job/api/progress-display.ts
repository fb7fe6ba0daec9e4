/**
 * Turns a job's stored progress into a percentage and a label, for the CLI and the dashboard. A number is a percentage.
 * An object may have `percent`, or `done` and `total`, and a `message`.
 */
export function progressOf(value: unknown): { percent?: number; text: string } {
  const { percent = value, done, total, message } = Object(value);
  const isCount = typeof done === 'number' && typeof total === 'number' && total > 0;
  const share = isCount ? (done * 100) / total : percent;
  if (typeof share !== 'number') return { text: typeof value === 'string' ? value : JSON.stringify(value) };
  const text = [isCount && `${done}/${total}`, typeof message === 'string' && message].filter(Boolean).join(' ');
  return { percent: Math.min(Math.max(share, 0), 100), text };
}
