import type { NewJob } from '../job/new-job.ts';
import { queryValue, type Session } from './session.ts';

/** Stores the jobs in one statement, and returns their ids in order. */
export async function addJobs(session: Session, jobs: readonly NewJob[]): Promise<string[]> {
  if (jobs.length === 0) return [];
  const envelopes = new Map<string, number>();
  const picks = jobs.map(({ envelope }) => {
    if (!envelopes.has(envelope)) envelopes.set(envelope, envelopes.size + 1);
    return envelopes.get(envelope);
  });
  const ids = await queryValue(session, 'select * from runner.add_jobs($1, $2, $3)', [
    `[${[...envelopes.keys()].join()}]`,
    `{${picks.join()}}`,
    jobs.map(({ payload }) => payload).join('\n'),
  ]);
  return (ids as string).split(',');
}
