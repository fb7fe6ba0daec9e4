// What `runner jobs replay` reads. It writes nothing.

import type { JobSettings } from '../../job/options/job-options.ts';
import type { Claim } from '../../job/rules/outcome.ts';
import type { Policy } from '../../job/rules/policy.ts';
import type { JobStore } from '../../job/runtime/host.ts';
import type { Database } from '../connection/database.ts';
import type { Session } from '../connection/session.ts';
import { jobStore } from '../queries/claims/job-store.ts';
import { noSuchJob } from './read-jobs.ts';

export interface StoredJob {
  task: string;
  queue: string;
  token: number;
  attempt: number;
  options: JobSettings | null;
  /** Its task's policy, as a worker last announced it. */
  policy: Policy | null;
  /** JSON text. */
  payload: string;
}

export async function getStoredJob(session: Session, id: string): Promise<StoredJob> {
  const [row] = await session.query(
    `select json_build_object('task', task, 'queue', queue, 'token', token, 'attempt', attempt, 'options', options, 'policy', policy), payload
     from runner.jobs left join runner.tasks on name = task where id = $1`,
    [id],
  );
  if (!row) throw noSuchJob(id);
  return { ...JSON.parse(row[0] as string), payload: row[1] };
}

/** Stored steps are read, and new ones are forgotten. */
export function readOnlyStore(database: Database, claim: Claim): JobStore {
  return {
    readStep: jobStore(database, claim).readStep,
    saveStep: async () => {},
    saveProgress: async () => {},
    // Reading a history also finishes the sleeps that are over, so that is rolled back.
    history: (cursor) =>
      database.transaction(async (session) => {
        await session.query('savepoint unchanged');
        const page = await jobStore(session, claim).history(cursor);
        await session.query('rollback to unchanged');
        return page;
      }),
  };
}
