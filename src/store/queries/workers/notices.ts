import { now } from '../../../util/clock.ts';
import type { Session } from '../../connection/session.ts';
import type { LaneHead } from '../claims/lane.ts';

/** What the database tells workers. Those of other releases listen too, so only a breaking migration may change a format. */
export type Notice =
  | { kind: 'lane'; head: LaneHead }
  /** A task that was at its concurrency limit has a slot again. */
  | { kind: 'freed'; task: string }
  /** A worker has claimed these jobs, and has left their lanes empty. */
  | { kind: 'taken'; ids: number[] }
  | { kind: 'cancelling' | 'paused' | 'resumed' };

/** As `lane_head.sql` writes it. */
type LaneNoticeJson = [task: string, queue: string, priority: number, runAt: number, id: number, dueIn: number];

/** Ignores what it does not know: a newer release may have more kinds, and anyone may notify on a channel. */
export function toNotice(json: unknown): Notice | undefined {
  if (Array.isArray(json)) {
    const [task, queue, priority, runAt, id, dueIn] = json as LaneNoticeJson;
    const head = { task, queue, priority, runAt, id, dueAt: now() + dueIn };
    return [head.priority, head.runAt, head.id, head.dueAt].every(Number.isFinite) ? { kind: 'lane', head } : undefined;
  }
  const fields: Record<string, unknown> = Object(json);
  if (typeof fields.freed === 'string') return { kind: 'freed', task: fields.freed };
  if (Array.isArray(fields.taken)) return { kind: 'taken', ids: fields.taken };
  const kind = (['cancelling', 'paused', 'resumed'] as const).find((name) => name in fields);
  return kind && { kind };
}

export async function announceTaken(session: Session, ids: number[]): Promise<void> {
  await session.query('select runner.announce($1)', [JSON.stringify({ taken: ids })]);
}
