import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Database } from '../../../dist/store/connection/database.js';
import { sessionOn } from '../../../dist/store/connection/session.js';
import { FUNCTIONS, isMigrated, migrate } from '../../../dist/store/schema/migrate.js';
import { RELEASE } from '../../../dist/store/schema/sql-files.js';
import { memoryPool } from '../../../dist/testing/memory-database.js';
import { needsServer } from '../../support/needs.ts';
import { behindPgBouncer, needsPgBouncer } from '../../support/pgbouncer.ts';
import { startPostgres } from '../../support/postgres.ts';
import { DATABASE_URL, project } from '../../support/project.ts';
import { until } from '../../support/until.ts';
import { connect, migrateTo, nextRelease } from './next-release.ts';

const COLUMN = {
  '901_add_claims.sql': 'alter table runner.unfinished_jobs add times_claimed integer not null default 0;',
};
const INDEX = { '902_index_tasks.sql': 'create index concurrently jobs_by_task on runner.unfinished_jobs (task);' };
const COUNT_CLAIMS = {
  'claim/start_jobs.sql': (sql) => sql.replace("set status = 'running',", '$& times_claimed = times_claimed + 1,'),
};

const isIndexValid = async (app) =>
  (await app.sql("select indisvalid from pg_index where indexrelid = to_regclass('runner.jobs_by_task')"))[0]
    ?.indisvalid;

/** A transaction of the application's that has added a job, and so holds a lock on the table. */
async function openTransaction(app) {
  const client = await connect(app, DATABASE_URL);
  await client.query(`begin; select ${app.schema}.enqueue('other')`);
  return client;
}

test('under load, a release that adds a column and an index and changes a function fails no job and no call', async (t) => {
  const app = project(t, {
    quick: 'task({ retryOnCrash: true, run: (n) => n })',
    keyed: 'task({ concurrency: { limit: 1, perKey: true }, run: (n) => n })',
    held: "() => gate('go')",
    chains:
      "async (n, ctx) => { await ctx.step('a', () => n); ctx.enqueue('quick', [n], { unique: true }); return n; }",
    flow: "workflow({ run: (n, wf) => wf.run('quick', n) })",
  });
  for (const _ of [1, 2]) await app.worker({ concurrency: 2 });
  let rounds = 0;
  let loading = true;
  const load = async (add) => {
    while (loading) {
      const n = rounds++;
      assert.equal(await app.queue.result(await add(n), { timeout: '30s' }), n);
    }
  };
  const loads = Promise.all([
    load((n) => app.add('quick', n, { unique: true })),
    load((n) => app.add('keyed', n, { key: `${n % 2}` })),
    load((n) => app.add('chains', n)),
    load((n) => app.add('flow', n)),
    load(async (n) => (await app.sql("select runner.enqueue('quick', $1::integer) as id", [n]))[0].id),
    load(async (n) => (await app.queue.addMany(Array(50).fill({ task: 'quick', payload: n }))).at(-1).id),
  ]);
  const more = (count, from = rounds) => Promise.race([loads, until('the load goes on', () => rounds > from + count)]);

  try {
    await more(30);
    assert.deepEqual(await migrateTo(app, nextRelease(app, { ...COLUMN, ...INDEX }, COUNT_CLAIMS)), [
      ...Object.keys({ ...COLUMN, ...INDEX }),
      FUNCTIONS,
    ]);
    // More releases, for more chances to meet a statement halfway.
    for (let i = 10; i < 30; i++) {
      await more(6);
      const column = {
        [`9${i}_add.sql`]: `alter table runner.unfinished_jobs add extra_${i} text not null default '';`,
      };
      await migrateTo(app, nextRelease(app, column, COUNT_CLAIMS, i));
    }
    await more(30);
  } finally {
    loading = false;
    await loads;
  }

  // A process of our release that starts now must not put its functions back.
  assert.deepEqual(await migrateTo(app, RELEASE), []);
  assert.deepEqual(JSON.parse((await app.cli(['migrate', '--json'])).stdout), { applied: [], functions: false });
  await app.worker();
  const id = await app.add('held');
  await app.job(id, 'running', ({ status }) => status === 'running');
  assert.deepEqual(await app.sql('select times_claimed from runner.unfinished_jobs where id = $1', [id]), [
    { times_claimed: 1 },
  ]);
  app.open('go');
  await app.drained();
  assert.deepEqual(await app.sql("select id from runner.jobs where status <> 'completed' or attempt <> 1"), []);
  assert.deepEqual([await isIndexValid(app), app.logs.filter(({ level }) => level > 30)], [true, []]);
});

test('a migration that is marked as breaking stops workers, and new producers are refused', async (t) => {
  const app = project(t, { a: '() => 1' });
  const worker = await app.worker({ lease: '1s' });
  await migrateTo(
    app,
    nextRelease(app, { '901_split.sql': '\ufeff-- migration: breaking\r\nselect 1;\r\n', ...INDEX }),
  );
  const why = /migrated by a newer pg-runner \(901_split\.sql\)/;
  await assert.rejects(worker.stopped(), why);
  await assert.rejects(app.add('a'), why);
  assert.equal(await isIndexValid(app), true);
});

test('a migration that fails leaves the schema as it was', async (t) => {
  const app = project(t, { a: '() => 1' });
  await app.queue.stats();
  const broken = nextRelease(app, { ...COLUMN, '903_broken.sql': 'select 1 / 0;' }, COUNT_CLAIMS);
  await assert.rejects(migrateTo(app, broken), /division by zero/);
  await assert.rejects(app.sql('select times_claimed from runner.unfinished_jobs'), /does not exist/);
  await app.worker();
  assert.equal((await app.run('a')).result, 1);
});

test('the build refuses a migration that could not be applied as it is written', (t) => {
  for (const [files, why] of [
    [{ 'notes.sql': '' }, /must be named like/],
    [{ '001_again.sql': '' }, /same number/],
    [{ '901_two.sql': `${Object.values(INDEX)} select 1;` }, /one statement only/],
  ]) {
    assert.throws(() => nextRelease(project(t), files), why);
  }
});

test(
  'a migration that waits for a lock lets jobs run meanwhile, and in the end names the holder',
  needsServer,
  async (t) => {
    const app = project(t, { a: '() => 1' });
    await app.worker();
    const holder = await openTransaction(app);
    const release = nextRelease(app, COLUMN, COUNT_CLAIMS);
    await assert.rejects(
      migrateTo(app, release, { giveUpAfter: 500 }),
      new RegExp(`kept its tables locked \\(Postgres process ids: .*\\b${holder.processID}\\b`),
    );

    const migrating = migrateTo(app, release);
    const waiting = "select from pg_locks where relation = 'runner.unfinished_jobs'::regclass and not granted";
    await until('it waits for the lock', async () => (await app.sql(waiting)).length > 0);
    assert.equal((await app.run('a')).result, 1);
    await holder.query('commit');
    assert.deepEqual(await migrating, [...Object.keys(COLUMN), FUNCTIONS]);
  },
);

test('a long autovacuum does not keep a migration out', needsServer, async (t) => {
  const server = await startPostgres(['autovacuum_naptime=1']);
  const app = project(t, {}, server.url);
  t.after(() => server.remove());
  await app.queue.addMany(Array(50_000).fill({ task: 'a' }));
  await app.sql(`alter table runner.unfinished_jobs set (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
    update runner.unfinished_jobs set priority = 1`);
  const vacuuming = "select from pg_stat_activity where query like 'autovacuum: %.unfinished_jobs'";
  await until('autovacuum has begun', async () => (await app.sql(vacuuming)).length > 0);
  assert.deepEqual(await migrateTo(app, nextRelease(app, COLUMN), { giveUpAfter: 10_000 }), Object.keys(COLUMN));
});

for (const pooled of [false, true]) {
  const how = pooled ? 'through PgBouncer' : 'on a direct connection';
  test(
    `an index is built concurrently ${how}, by one of several migrators, after a kill halfway`,
    pooled ? needsPgBouncer : needsServer,
    async (t) => {
      const app = pooled ? (await behindPgBouncer(t, ['pool_mode=transaction'])).app : project(t, { a: '() => 1' });
      await app.worker({ pollInterval: '50ms' });
      const release = nextRelease(app, INDEX);
      // The build waits for this transaction, which holds it halfway.
      const holder = await openTransaction(app);
      const builders = () =>
        app.sql("select pid from pg_stat_progress_create_index where index_relid = to_regclass('runner.jobs_by_task')");
      const builder = () => until('a build has begun', async () => (await builders())[0]?.pid);

      const killed = assert.rejects(migrateTo(app, release), /terminat/);
      await app.sql('select pg_terminate_backend($1, 10000)', [await builder()]);
      await killed;
      assert.equal(await isIndexValid(app), false);
      await holder.query('commit');

      const migrating = Promise.all([1, 2, 3].map(() => migrateTo(app, release)));
      assert.equal((await app.run('a')).result, 1);
      assert.deepEqual([(await migrating).flat(), await isIndexValid(app)], [Object.keys(INDEX), true]);
      assert.deepEqual(
        app.logs.filter(({ msg }) => /failed, and/.test(msg)),
        [],
      );
    },
  );
}

test(
  'a build that outlives its killed migrator holds up no job, and is waited for and kept',
  needsServer,
  async (t) => {
    const app = project(t, { a: '() => 1' });
    await app.worker();
    const release = nextRelease(app, INDEX);
    const holder = await openTransaction(app);
    const client = await connect(app);
    const killed = assert.rejects(migrateTo(app, release, { client }));
    const index = async () => (await app.sql("select to_regclass('runner.jobs_by_task')::oid as oid"))[0].oid;
    const begun = await until('the build has begun', index);
    client.connection.stream.destroy();
    await killed;
    await app.sql("update runner.runner_compatible_migrations set started_at = now() - interval '1 hour'");

    const second = await connect(app);
    const queries = t.mock.method(second, 'query');
    const migrating = migrateTo(app, release, { client: second });
    const looks = () => queries.mock.calls.filter((call) => call.arguments[0].text === 'commit').length;
    await until('it has looked twice', () => looks() >= 2);
    assert.equal((await app.run('a')).result, 1);
    await holder.query('commit');
    assert.deepEqual([await migrating, await index(), await isIndexValid(app)], [Object.keys(INDEX), begun, true]);
  },
);

test('the embedded Postgres takes the same migrations, as an upgrade and from nothing', async (t) => {
  const release = nextRelease(project(t), { ...COLUMN, ...INDEX }, COUNT_CLAIMS);
  for (const schema of ['upgraded', 'fresh']) {
    const target = { kind: 'server', schema, config: (await memoryPool()).options };
    const database = new Database(target, { connections: 1, queryTimeout: 0 });
    if (schema === 'upgraded') await database.query("select runner.enqueue('a')");
    const client = await database.connect();
    t.after(() => client.end().then(() => database.close()));
    const applied = await migrate(sessionOn(client, schema), schema, { release });
    assert.deepEqual(applied.slice(-3), [...Object.keys({ ...COLUMN, ...INDEX }), FUNCTIONS]);
    const valid = await database.query(
      "select indisvalid from pg_index where indexrelid = 'runner.jobs_by_task'::regclass",
    );
    assert.deepEqual([valid, await isMigrated(database, schema)], [[['t']], true]);
  }
});
