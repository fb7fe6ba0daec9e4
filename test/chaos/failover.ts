// The promotion of a lagging standby, with a record of exactly what it lacked.
import { setTimeout as sleep } from 'node:timers/promises';
import { queryOnce } from '../support/failover.ts';
import type { Scene } from './faults.ts';
import { READ_STATES } from './sql.ts';

/** Postgres logs a sequence 32 values ahead, so a standby that lacks fewer jobs than that repeats no id. */
const JOBS_AT_EACH_STAGE = 100;
const LONGEST_LAG = 400;

export interface JobState {
  id: string;
  status: string;
  attempt: number;
  /** It tells two claims of one attempt apart, when the first was handed back. */
  startedAt: string | null;
}

export interface Failover {
  /** A moment when neither server could be reached, on the clock of the runs' names. */
  at: bigint;
  /** The jobs that the standby did not have. */
  lost: string[];
  /** The jobs that it had in an earlier state, each with the attempts whose claim or outcome it lacked. */
  rewound: { id: string; attempts: number[] }[];
}

export async function promoteLaggingStandby({ app, server, failovers, addJobs, dice }: Scene): Promise<void> {
  await server.follow();
  // The standby has these jobs, but only some of their claims and outcomes.
  await addJobs(JOBS_AT_EACH_STAGE);
  await server.lag();
  await addJobs(JOBS_AT_EACH_STAGE);
  await sleep(LONGEST_LAG * dice);
  await server.promote(async ({ old, promoted }) => {
    const read = (url: string) => queryOnce(url, READ_STATES.replaceAll('runner.', `${app.schema}.`));
    failovers.push(compareServers(await read(old), await read(promoted), process.hrtime.bigint()));
  });
  // These would be given the ids of the jobs that were lost.
  await addJobs(JOBS_AT_EACH_STAGE);
}

export function compareServers(old: JobState[], promoted: JobState[], at: bigint): Failover {
  const keptById = new Map(promoted.map((job) => [job.id, job]));
  const failover: Failover = { at, lost: [], rewound: [] };
  for (const job of old) {
    const kept = keptById.get(job.id);
    if (!kept) failover.lost.push(job.id);
    else if (JSON.stringify(kept) !== JSON.stringify(job)) {
      const first = kept.status === 'running' ? kept.attempt : kept.attempt + 1;
      const attempts = Array.from({ length: job.attempt - first + 1 }, (_, i) => first + i);
      failover.rewound.push({ id: job.id, attempts });
    }
  }
  return failover;
}
