// Changes to jobs that someone has seen on the page. A job that is no longer as they saw it is left alone.
import { applyChange, CANCELLING, type Change, PURGING, retrying } from '../client/bulk.ts';
import { type Check, jobId, listOf, refuse } from '../job/options/check.ts';
import type { Session } from '../store/connection/session.ts';
import { type JobMark, readMarks } from '../store/reports/browse.ts';
import { UNFINISHED_STATUSES } from '../store/reports/filter.ts';
import { findEndedWorkflows } from '../store/reports/steps.ts';

export const CHANGES = {
  retry: retrying({}, false),
  rerun: retrying({}, true),
  cancel: CANCELLING,
  purge: PURGING,
} satisfies Record<string, Change>;

export type ChangeName = keyof typeof CHANGES;
type Seen = Pick<JobMark, 'id' | 'round'>;

export interface Changed {
  count: number;
  /** How many were left alone, for each reason. */
  skipped: Record<string, number>;
  /** How many of the jobs that were retried are steps of workflows which have ended, and do not go on by themselves. */
  orphans: number;
}

/** Jobs come as "id.round", which keeps thousands within a body parser's usual limit. */
export const seenJobs: Check<Seen[]> = listOf((value, name) => {
  const [, id, round] = /^(\d+)\.(\d{1,9})$/.exec(String(value)) ?? refuse(name, 'an id and a round, as "41.1"', value);
  return { id: jobId(id, name), round: Number(round) };
});

export async function changeSeen(session: Session, name: ChangeName, seen: Seen[]): Promise<Changed> {
  const change = CHANGES[name];
  const rounds = new Map(seen.map(({ id, round }) => [id, round]));
  const skipped: Changed['skipped'] = {};
  const skip = (reason: string, count: number) => {
    if (count > 0) skipped[reason] = (skipped[reason] ?? 0) + count;
  };
  const stored = await readMarks(session, [...rounds.keys()]);
  skip('deleted', rounds.size - stored.length);
  const ids: string[] = [];
  for (const { id, round, status } of stored) {
    if (round !== rounds.get(id)) skip('retried meanwhile', 1);
    else if (change.refusal(status)) skip(`now ${status}`, 1);
    else ids.push(id);
  }
  const count = await applyChange(session, change, ids);
  const isRetry = name === 'retry' || name === 'rerun';
  // A retry leaves a job finished in its old round only if another job has taken its key.
  const left = isRetry && count < ids.length ? await readMarks(session, ids) : [];
  const held = left.filter(
    ({ id, round, status }) => round === rounds.get(id) && !UNFINISHED_STATUSES.includes(status),
  );
  skip('another job has the same unique or debounce key', Math.min(held.length, ids.length - count));
  skip('changed at that very moment', ids.length - count - held.length);
  return { count, skipped, orphans: isRetry ? (await findEndedWorkflows(session, ids)).length : 0 };
}
