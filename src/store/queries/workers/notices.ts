import { callFunction } from '../../connection/call-function.ts';
import type { Session } from '../../connection/session.ts';
import { type LaneHead, type LaneHeadJson, toLaneHead } from '../claims/lane.ts';

/** What the database tells workers. Those of other releases listen too, so only a breaking migration may change a format. */
export type Notice =
  | { kind: 'lane'; head: LaneHead }
  /** A task that was at its concurrency limit has a slot again. */
  | { kind: 'freed'; task: string }
  /** A worker has claimed these jobs, and has left their lanes empty. */
  | { kind: 'taken'; ids: number[] }
  | { kind: (typeof PLAIN_KINDS)[number] };

/** `crowded`: a producer has found another at work. `scheduled`: a schedule was made whose first tick is near. */
const PLAIN_KINDS = ['cancelling', 'paused', 'resumed', 'crowded', 'signalled', 'scheduled'] as const;

/** Ignores what it does not know: a newer release may have more kinds, and anyone may notify on a channel. */
export function toNotice(json: unknown): Notice | undefined {
  if (Array.isArray(json)) {
    const head = toLaneHead(json as LaneHeadJson);
    return [head.priority, head.runAt, head.id, head.dueAt].every(Number.isFinite) ? { kind: 'lane', head } : undefined;
  }
  const fields: Record<string, unknown> = Object(json);
  if (typeof fields.freed === 'string') return { kind: 'freed', task: fields.freed };
  if (Array.isArray(fields.taken)) return { kind: 'taken', ids: fields.taken };
  const kind = PLAIN_KINDS.find((name) => name in fields);
  return kind && { kind };
}

export async function announceTaken(session: Session, ids: number[]): Promise<void> {
  await session.query('select runner.announce($1)', [JSON.stringify({ taken: ids })]);
}

/** What one call of `relay_notices` hands to the next. `until` is set if that call extended this worker's term. */
export interface RelayState {
  snapshot?: string;
  until?: string;
}

/** `oldestOpen` and `next` are transaction ids: every one below the first has ended, and none from the second on has. */
export async function relayNotices(session: Session, { snapshot, until }: RelayState, extend: number | null) {
  const args = { since: snapshot, extend, own_until: until };
  const [row] = await callFunction(session, 'relay_notices', args, ['snapshot', 'crowded', 'until']);
  const state: RelayState = { snapshot: row?.snapshot as string, until: row?.until ?? undefined };
  const [oldestOpen = 0n, next = 0n] = (state.snapshot as string).split(':', 2).map(BigInt);
  return { state, crowded: Number(row?.crowded), oldestOpen, next };
}
