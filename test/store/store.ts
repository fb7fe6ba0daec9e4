// Drives the store as a worker does, one statement at a time.
import { Database } from '../../dist/store/connection/database.js';
import { poll } from '../../dist/store/queries/claims/lane.js';
import { settle, settleAndClaim } from '../../dist/store/queries/claims/settle-and-claim.js';
import { registerWorker } from '../../dist/store/queries/workers/workers.js';
import { outcomeOf } from '../../src/job/rules/outcome.ts';
import { jobPolicy, NO_TASK } from '../../src/job/rules/policy.ts';
import type { Project } from '../support/project.ts';

export function databaseOf({ schema, databaseUrl, onEnd }: Project) {
  const database = new Database(
    { kind: 'server', schema, config: { connectionString: databaseUrl } },
    { connections: 1, queryTimeout: 0 },
  );
  onEnd(() => database.close());
  return database;
}

/** Registers a worker, and gives a function that claims the next jobs of the only lane. */
export async function claimFrom(database) {
  const worker = await registerWorker(database, 3_600_000);
  let [head] = (await poll(database)).heads;
  return async (request, session = database) => {
    const { claims } = await settleAndClaim(session, [], worker, [{ head, prefetch: 0, maxAttempts: 3, ...request }]);
    head = claims[0].head;
    return claims[0].jobs;
  };
}

export function end(session, jobs, ending) {
  return settle(
    session,
    jobs.map((job) => outcomeOf({ ...job, policy: jobPolicy(NO_TASK, job.options) }, ending)),
  );
}

export const complete = (session, jobs) => end(session, jobs, { kind: 'completed', result: 'null' });

/** How many rows of these tables, and entries of their indexes, `work` reads. Dead index entries count. */
export function rowsRead(database, tables: string[], work): Promise<number> {
  const oids = `(${tables.map((table) => `'runner.${table}'::regclass`)})`;
  const sql = `select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
    where oid in ${oids} or oid in (select indexrelid from pg_index where indrelid in ${oids})`;
  return database.transaction(async (session) => {
    const before = Number(await session.query(sql));
    await work(session);
    return Number(await session.query(sql)) - before;
  });
}
