import { type LaneHead, type LaneHeadJson, toLaneHead } from './lane.ts';

/** What the database tells workers. */
export type Notice =
  | { kind: 'lane'; head: LaneHead }
  /** A task that was at its concurrency limit has a slot again. */
  | { kind: 'freed'; task: string }
  | { kind: 'cancelling' | 'paused' | 'resumed' };

/** Nothing for anything else, since anyone may notify on a channel. */
export function toNotice(json: unknown): Notice | undefined {
  if (Array.isArray(json)) {
    const head = toLaneHead(json as LaneHeadJson);
    return [head.priority, head.runAt, head.id, head.dueAt].every(Number.isFinite) ? { kind: 'lane', head } : undefined;
  }
  const fields: Record<string, unknown> = Object(json);
  if (typeof fields.freed === 'string') return { kind: 'freed', task: fields.freed };
  const kind = (['cancelling', 'paused', 'resumed'] as const).find((name) => name in fields);
  return kind && { kind };
}
