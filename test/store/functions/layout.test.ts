import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { poll } from '../../../dist/store/queries/claims/lane.js';
import { countAll } from '../../../dist/store/reports/job-counts.js';
import { countJobs, listJobs } from '../../../dist/store/reports/read-jobs.js';
import { needsServer } from '../../support/needs.ts';
import { startPostgres } from '../../support/postgres.ts';
import { project } from '../../support/project.ts';
import { SEED } from '../../support/property.ts';
import { until } from '../../support/until.ts';
import { claimFrom, complete, databaseOf, rowsRead } from '../store.ts';

const many = (length, job) => Array.from({ length }, (_, n) => job(n));

test('a payload of any size outlasts a failure and a retry, and goes with its job', async (t) => {
  const app = project(t, {
    echo: "task({ maxAttempts: 1, run(payload) { if (!isOpen('mended')) throw 1; return payload; } })",
  });
  const payloads = [0, 125, 126, 127, 5000, 300_000].flatMap((size) => ['x'.repeat(size), 'é'.repeat(size / 2)]);
  await app.queue.addMany(payloads.map((payload) => ({ task: 'echo', payload })));
  await app.queue.addMany([...payloads, ...payloads].map((payload) => ({ task: 'echo', payload, unique: true })));
  await app.worker();
  const { failed } = await app.drained();
  assert.equal(failed, payloads.length + new Set(payloads).size);
  app.open('mended');
  await app.queue.retryAll({});
  await app.drained();
  const jobs = (await app.queue.list()).reverse();
  assert.deepEqual(
    jobs.map(({ payload, result }) => [payload, result]),
    [...payloads, ...new Set(payloads)].map((payload) => [payload, payload]),
  );
  await app.queue.purge({ status: 'completed' });
  assert.deepEqual(await app.sql('select from runner.payloads'), []);
  await until('the claims are pruned', async () => (await app.sql('select from runner.claims')).length === 0);
});

test('claiming and completing a job of 1 KB writes under 600 bytes of WAL', needsServer, async (t) => {
  const server = await startPostgres(['autovacuum=off']);
  const app = project(t, {}, server.url);
  t.after(() => server.remove());
  const database = databaseOf(app);
  await app.queue.addMany(many(5000, () => ({ task: 'a', payload: 'x'.repeat(1000) })));
  const position = async () => Number(await database.query("select pg_current_wal_insert_lsn() - '0/0'"));
  const claim = await claimFrom(database);
  const before = await position();
  for (let i = 0; i < 10; i++) await complete(database, await claim({ slots: 500 }));
  const bytes = ((await position()) - before) / (await app.queue.stats()).completed;
  assert.ok(bytes < 600, `${bytes} bytes`);
});

test('the counts of finished jobs follow every change to them', async (t) => {
  const app = project(t, { a: 'task({ maxAttempts: 1, run(fails) { if (fails) throw 1; } })' });
  await app.worker({ concurrency: 2 });
  const queue = fc.constantFrom('x', 'y');
  const change = fc.oneof(
    fc
      .record({ queue, payload: fc.boolean(), delay: fc.constantFrom(0, 0, '1h') })
      .map((job) => () => app.queue.addMany(many(3, () => ({ task: 'a', ...job })))),
    queue.map((queue) => () => app.queue.cancelAll({ queue })),
    queue.map((queue) => () => app.queue.retryAll({ queue })),
    queue.map((queue) => () => app.queue.purge({ queue })),
    fc.constant(() => app.sql('delete from runner.finished_jobs where id % 5 = 0')),
    fc.constant(() => app.sql('select runner.fold_counts()')),
  );
  for (const apply of fc.sample(fc.noBias(change), { seed: SEED, numRuns: 100 })) await apply();
  await app.queue.cancelAll({});
  await app.drained();
  for (const filter of [{}, { queue: 'x' }, { queue: 'y', task: 'a' }]) {
    const rows = await app.sql(
      'select status, count(*)::int from runner.jobs where queue = coalesce($1, queue) group by status',
      [filter.queue],
    );
    assert.ok(rows.length > 0);
    assert.deepEqual(
      Object.fromEntries(Object.entries(await app.queue.stats(filter)).filter(([, count]) => count !== 0)),
      Object.fromEntries(rows.map(({ status, count }) => [status, count])),
    );
  }
});

test('counting, and finding unfinished jobs or those of a key, read none of the history', needsServer, async (t) => {
  const app = project(t);
  await app.queue.addMany(many(20, () => ({ task: 'a', key: 'k' })));
  await app.sql(`insert into runner.finished_jobs (id, created_at, finished_at, status, task, tiny_payload, options)
    select n, now(), now(), 'completed', 'a', '{}', jsonb_build_object('key', 'k' || n) from generate_series(100, 50099) as n;
    analyze runner.finished_jobs`);
  const read = await rowsRead(databaseOf(app), ['finished_jobs'], async (session) => {
    assert.equal((await countJobs(session, { task: 'a' })).completed, 50_000);
    assert.equal((await countJobs(session, { key: 'k100' })).completed, 1);
    assert.equal((await countAll(session)).length, 2);
    for (const filter of [{ status: 'pending' }, { key: 'k' }, { status: 'pending', task: 'a', key: 'k' }])
      assert.equal((await listJobs(session, filter, 50)).length, 20);
  });
  assert.ok(read < 10, `${read} rows`);
});

test(
  'under an old snapshot, a claim within a limit reads as much after 2,000 jobs as after 40',
  needsServer,
  async (t) => {
    const app = project(t);
    const database = databaseOf(app);
    await app.queue.addMany(many(2100, () => ({ task: 'a' })));
    const old = await database.connect();
    app.onEnd(() => old.end());
    await old.query('begin isolation level repeatable read; select 1');
    const claim = await claimFrom(database);
    const turn = async (session) => {
      const jobs = await claim({ slots: 8, limits: { concurrency: { limit: 4, perKey: false } } }, session);
      assert.equal(jobs.length, 4);
      await complete(session, jobs);
    };
    // With statistics that know of no key, the index of keys looks empty to the planner.
    await app.sql('analyze runner.unfinished_jobs');
    const readAfter = async (turns) => {
      while (turns--) await turn(database);
      return rowsRead(database, ['unfinished_jobs', 'limit_locks', 'limit_states'], turn);
    };
    const [early, late] = [await readAfter(10), await readAfter(490)];
    assert.ok(late <= early * 1.5, `${late} rows against ${early}`);
  },
);

test('jobs that each have a priority of their own are claimed in batches, in order, and on time', async (t) => {
  const app = project(t, { a: 'task({ retryOnCrash: true, run: () => 1 })', b: '() => 1' });
  const priorities = fc.sample(fc.noBias(fc.integer({ min: -32768, max: 32767 })), { seed: SEED, numRuns: 3000 });
  await app.queue.addMany(priorities.map((priority, n) => ({ task: n % 500 ? 'a' : 'b', priority })));
  // No poll will find these, so the claims that pass their lanes must report them.
  await app.queue.addMany(priorities.slice(0, 50).map((priority) => ({ task: 'a', priority, delay: '3s' })));
  await app.worker({ concurrency: 2, pollInterval: '1h' });
  assert.equal((await app.drained()).completed, 3050);
  const [{ claims }] = await app.sql('select count(distinct started_at)::int as claims from runner.jobs');
  assert.ok(claims < 500, `${claims} claims`);
  // A job of "a" that was claimed ahead may be handed back, so only the order within each claim is certain.
  const straddling = await app.sql(`
    select from (select min(priority) as low, max(priority) as high from runner.jobs
      where task = 'a' and id <= 3000 and token >> 26 = 1 group by started_at) as claim
    join runner.jobs as other on other.task = 'b' and other.priority > low and other.priority < high`);
  assert.deepEqual(straddling, []);
});

test('with every table published for logical replication, jobs run and are pruned', needsServer, async (t) => {
  const server = await startPostgres(['wal_level=logical']);
  const app = project(t, { a: "task({ concurrency: 2, ttl: '1ms', run() {} })" }, server.url);
  t.after(() => server.remove());
  await app.queue.stats();
  await app.sql('create publication everything for all tables');
  const unfit = await app.sql(
    `select relname from pg_class where relnamespace = $1::regnamespace and relkind = 'r' and relreplident <> 'f'
       and not exists (select from pg_index where indrelid = pg_class.oid and indisprimary)`,
    [app.schema],
  );
  assert.deepEqual(unfit, []);
  await app.queue.addMany(many(20, () => ({ task: 'a', payload: 'x'.repeat(200) })));
  await app.worker();
  await until('they are pruned', async () => (await app.sql('select from runner.jobs')).length === 0);
  assert.deepEqual(
    app.logs.filter(({ level }) => level > 30),
    [],
  );
});

for (const perKey of [false, true]) {
  test(`under a limit${perKey ? ' for each key' : ''}, one claim goes on through later priorities, as far as it allows`, async (t) => {
    const app = project(t);
    const database = databaseOf(app);
    const ids = await app.queue.addMany(many(8, (n) => ({ task: 'a', priority: n, key: n < 5 ? 'x' : 'y' })));
    const [head, ...later] = (await poll(database)).heads;
    const limits = { concurrency: { limit: 3, perKey } };
    const jobs = await (await claimFrom(database))({ head, later, slots: 5, limits });
    assert.deepEqual(
      jobs.map(({ id }) => id),
      (perKey ? [0, 1, 2, 5, 6] : [0, 1, 2]).map((n) => ids[n].id),
    );
  });
}
