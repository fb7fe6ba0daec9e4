import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { Database } from '../../../dist/store/connection/database.js';
import { settle } from '../../../dist/store/queries/claims/settle-and-claim.js';
import { outcomeOf } from '../../../src/job/rules/outcome.ts';
import { NO_TASK } from '../../../src/job/rules/policy.ts';
import { project } from '../../support/project.ts';
import { SEED } from '../../support/property.ts';

const JOBS = 12;
const LIVE = 2;

test('completions in any order, with gaps and stale tokens among them, each reach their own job', async (t) => {
  const { databaseUrl, schema } = project(t);
  const database = new Database(
    { kind: 'server', schema, config: { connectionString: databaseUrl } },
    { connections: 1, queryTimeout: 0 },
  );
  t.after(() => database.close());
  const claims = fc.uniqueArray(
    fc.record({
      id: fc.integer({ min: 1, max: JOBS }),
      token: fc.constantFrom(LIVE - 1, LIVE, LIVE),
      ttl: fc.constantFrom(undefined, 1000, 2000),
    }),
    { selector: ({ id, token }) => `${id}/${token}`, size: 'medium' },
  );
  const property = fc.asyncProperty(claims, async (given) => {
    await database.query('delete from runner.unfinished_jobs');
    await database.query('delete from runner.finished_jobs');
    await database.query(`insert into runner.unfinished_jobs (id, created_at, run_at, task, tiny_payload, ttl, token, status)
      overriding system value
      select id, now(), now(), 'a', '{}', 5000, ${LIVE}, 'running' from generate_series(1, ${JOBS}) as id`);
    await settle(
      database,
      given.map(({ id, token, ttl }) =>
        outcomeOf(
          { id: `${id}`, token, attempt: 1, policy: { ...NO_TASK, ttl } },
          { kind: 'completed', result: `"${id}/${token}"` },
        ),
      ),
    );
    assert.deepEqual(
      await database.query(`select id, result, (extract(epoch from expires_at - finished_at) * 1000)::int
        from runner.jobs where status = 'completed' order by id`),
      given
        .filter(({ token }) => token === LIVE)
        .sort((a, b) => a.id - b.id)
        .map(({ id, ttl = 5000 }) => [`${id}`, `"${id}/${LIVE}"`, `${ttl}`]),
    );
  });
  await fc.assert(property, { seed: SEED, numRuns: 100 });
});
