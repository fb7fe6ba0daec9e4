import type { NewJob } from '../../../job/options/new-job.ts';
import { callForValue } from '../../connection/call-function.ts';
import { queryValue, type Session } from '../../connection/session.ts';

/** Stores the jobs in one statement, and returns their ids in order. */
export async function addJobs(session: Session, jobs: readonly NewJob[]): Promise<string[]> {
  if (jobs.length === 0) return [];
  // The values are declared as text, since an adapter's driver may encode one of any other type once more.
  const sql =
    'select new_ids from runner.add_jobs(envelopes => $1::text::jsonb, picks => $2::text::integer[], payloads => $3::text)';
  return ((await queryValue(session, sql, valuesOf(jobs))) as string).split(',');
}

/** As `addJobs`, but stores and returns nothing if an open transaction holds one of their unique or debounce keys. */
export async function tryAddJobs(session: Session, jobs: readonly NewJob[]): Promise<string[] | undefined> {
  const [envelopes, picks, payloads] = valuesOf(jobs);
  return (await callForValue(session, 'try_add_jobs', { envelopes, picks, payloads }))?.split(',');
}

function valuesOf(jobs: readonly NewJob[]): (string | null)[] {
  const { envelopes, picks, payloads } = packJobs(jobs);
  return [`[${envelopes.join()}]`, envelopes.length > 1 ? `{${picks.join()}}` : null, payloads];
}

/** Each distinct envelope once, which of them (from 1) each job has, and the payloads as lines. */
export function packJobs(jobs: readonly NewJob[]): { envelopes: string[]; picks: number[]; payloads: string } {
  const envelopes = new Map<string, number>();
  const picks = jobs.map(({ envelope }) => {
    if (!envelopes.has(envelope)) envelopes.set(envelope, envelopes.size + 1);
    return envelopes.get(envelope) as number;
  });
  return { envelopes: [...envelopes.keys()], picks, payloads: jobs.map(({ payload }) => payload).join('\n') };
}
