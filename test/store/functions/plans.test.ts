import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Database } from '../../../dist/store/connection/database.js';
import { settle } from '../../../dist/store/queries/claims/settle-and-claim.js';
import { memoryPool } from '../../../dist/testing/memory-database.js';
import { describeFailure } from '../../../src/job/errors/capture.ts';
import { outcomeOf } from '../../../src/job/rules/outcome.ts';
import { NO_TASK } from '../../../src/job/rules/policy.ts';
import { needsServer } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';
import { rowsRead } from '../store.ts';

const JOBS = 3000;

test(
  'plans that were cached while the tables were empty still read a few rows for each job',
  needsServer,
  async (t) => {
    const app = project(t, {
      quick: '() => 1',
      flaky:
        "task({ retryDelay: 0, async run(_, { attempt, step, enqueue }) { await step('a', () => 1); if (attempt === 1) throw 1; enqueue('quick', 'x'.repeat(200)); } })",
      wide: "workflow({ run: (n, wf) => Promise.all(Array.from({ length: n }, () => wf.run('flaky'))).then(() => wf.sleep(0)) })",
      long: "workflow({ async run(n, wf) { while (n--) await wf.run('quick'); } })",
    });
    await app.queue.stats();
    const tables = ['unfinished_jobs', 'finished_jobs', 'payloads', 'failures', 'steps', 'calls', 'workflows'];
    for (const table of tables)
      await app.sql(`alter table runner.${table} set (autovacuum_enabled = off); analyze runner.${table}`);
    const name = `plans-${app.schema}`;
    const worker = await app.worker({
      databaseUrl: `${app.databaseUrl}?application_name=${name}`,
      concurrency: 2,
      logLevel: 'silent',
    });
    for (const size of [1, JOBS]) {
      await app.queue.addMany([
        { task: 'wide', payload: size },
        { task: 'long', payload: Math.ceil(size / 10) },
      ]);
      await worker.idle();
      await until('they have ended', async () => (await app.sql('select from runner.find_lanes()')).length === 0);
    }
    // A backend reports what it has read when it exits.
    await worker.stop();
    await until(
      'its backends are gone',
      async () => (await app.sql('select from pg_stat_activity where application_name = $1', [name])).length === 0,
    );
    const read = await app.sql(
      'select relname, seq_tup_read + idx_tup_fetch as rows from pg_stat_user_tables where schemaname = $1',
      [app.schema],
    );
    const { completed } = await app.queue.stats();
    assert.ok(completed > 2 * JOBS);
    assert.deepEqual(
      read.filter(({ relname, rows }) => tables.includes(relname) && rows > completed * 20),
      [],
    );
    assert.ok(read.find(({ relname }) => relname === 'unfinished_jobs').rows > completed);
  },
);

test('on the embedded Postgres too, which is newer, settling looks each job up by its id', async (t) => {
  const database = new Database(
    { kind: 'server', schema: 'runner', config: (await memoryPool()).options },
    { connections: 1, queryTimeout: 0 },
  );
  t.after(() => database.close());
  await database.query(`insert into runner.unfinished_jobs (created_at, run_at, task, tiny_payload, status, token, attempt)
    select now(), now(), 'a', '{}', case when n <= 300 then 'running' else 'pending' end::runner.status, 1, 1
    from generate_series(1, 5000) as n`);
  await database.query('analyze');
  const endings = [
    { kind: 'completed', result: '1' },
    { kind: 'failed', failure: { cause: 'timeout', error: describeFailure('TaskTimeoutError', 'Too slow') } },
    { kind: 'unstarted' },
    { kind: 'suspended', suspension: { calls: [{ index: 0, signature: '1', sleep: 1 }], seen: 0, outstanding: 0 } },
  ];
  const outcomes = Array.from({ length: 300 }, (_, i) =>
    outcomeOf({ id: `${i + 1}`, token: 1, attempt: 1, policy: NO_TASK }, endings[i % 4]),
  );
  const read = await rowsRead(database, ['unfinished_jobs'], (session) => settle(session, outcomes));
  assert.ok(read >= outcomes.length && read < outcomes.length * 5, `${read} rows were read`);
  assert.deepEqual(await database.query("select count(*) from runner.jobs where status = 'running'"), [['0']]);
});
