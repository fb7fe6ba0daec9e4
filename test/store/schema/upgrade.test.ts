import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Queue } from 'pg-runner';
import { Database } from '../../../dist/store/connection/database.js';
import { needsServer } from '../../support/needs.ts';
import { DATABASE_URL, project } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';
import { dumpFor, readByRelease, readEverything, TASKS } from './released/contents.ts';

/** A project whose schema is as 0.1.0 left it. */
async function released(t, databaseUrl = DATABASE_URL) {
  const app = project(t, TASKS, databaseUrl);
  await app.sql(dumpFor(app.schema));
  return app;
}

/** Everything reads as it did, and all that was unfinished then finishes. */
async function assertOpensWhole(app, queue, startWorker) {
  assert.deepEqual(await readEverything(queue), readByRelease());
  const idOf = (wanted) => readByRelease().jobs.find(({ task, payload }) => [task, payload].includes(wanted)).id;
  assert.equal((await queue.add('echo', 'again', { unique: 'once' })).id, idOf('unique'));

  app.open('upgraded');
  await startWorker();
  await queue.resume('mail');
  for (const name of ['dead', 'retrying']) await queue.retry(idOf(name));
  assert.deepEqual(
    await Promise.all(['dead', 'retrying', 'paused', 1, 2, 3, 'flow'].map(idOf).map((id) => queue.result(id))),
    ['before', 'before', 'paused', 1, 2, 3, ['step', 4]],
  );
}

test('what 0.1.0 stored on a server opens whole', async (t) => {
  const app = await released(t);
  assert.deepEqual(JSON.parse((await app.cli(['migrate', '--json'])).stdout), { applied: [], functions: true });
  await assertOpensWhole(app, app.queue, () => app.worker({ lease: '2s' }));
});

test('what 0.1.0 stored opens whole in the embedded database', async (t) => {
  const app = project(t, TASKS);
  const restoring = new Database(
    { kind: 'embedded', folder: app.path('.runner'), schema: 'runner' },
    { connections: 1, queryTimeout: 0 },
  );
  const client = await restoring.connect();
  const server = Number(readFileSync(app.path('.runner/server.pid'), 'utf8'));
  app.onEnd(() => process.kill(server, 'SIGKILL') && until('the server is gone', () => !isAlive(server)));
  app.onEnd(() => client.end().then(() => restoring.close()));
  await client.query(dumpFor('runner'));

  const databaseUrl = `postgres://postgres@/postgres?host=${encodeURIComponent(app.path('.runner'))}`;
  const queue = new Queue({ databaseUrl });
  app.onEnd(() => queue.close());
  await assertOpensWhole(app, queue, () => app.worker({ databaseUrl, schema: 'runner', lease: '2s' }));
});

test('a SQL_ASCII database that 0.1.0 accepted still opens', needsServer, async (t) => {
  const admin = project(t);
  await admin.sql(`create database ${admin.schema} encoding 'SQL_ASCII' locale 'C' template template0`);
  const app = await released(t, new URL(admin.schema, DATABASE_URL).href);
  await assertOpensWhole(app, app.queue, () => app.worker({ lease: '2s' }));
});

test("the upgrade leaves 0.1.0's workers their list of migrations, their functions and their notices", async (t) => {
  const app = await released(t);
  const known = await app.sql('select * from runner.runner_migrations');
  const functions = () => app.sql('select oid from pg_proc where pronamespace = $1::regnamespace', [app.schema]);
  const before = await functions();
  const id = await app.add('new', 7);
  assert.deepEqual(await app.sql('select * from runner.runner_migrations'), known);
  const after = new Set((await functions()).map(({ oid }) => oid));
  assert.ok(before.every(({ oid }) => after.has(oid)));

  // A claim and a completion, in that release's own statements.
  const heads = (await app.sql('select * from runner.survey()')).map(({ survey }) => JSON.parse(survey));
  const lane = [...heads.find(([task]) => task === 'new').slice(0, 5), 1, 0, 3, null];
  await app.sql("update runner.workers set expires_at = now() + '1h'");
  const claim = `select * from runner.exchange(${'null, '.repeat(14)}1, 0, $1, null)`;
  const [, { exchange }] = await app.sql(claim, [JSON.stringify([lane])]);
  assert.match(exchange, new RegExp(`^\\[false,null]\n${id}\t1\t1\t\\d+\t\t7$`));
  await app.sql(`select * from runner.exchange('{${id}}', '{1}', '{1}', null, '8'${', null'.repeat(13)})`);
  assert.equal(await app.queue.result(id), 8);
});

test(
  "users' views and grants on runner.enqueue survive, and a role that may not upgrade is told who can",
  needsServer,
  async (t) => {
    const app = await released(t);
    const role = `${app.schema}_app`;
    await app.sql(`create role ${role} login;
    grant usage on schema ${app.schema} to ${role};
    grant all on all tables in schema ${app.schema} to ${role};
    revoke execute on all functions in schema ${app.schema} from public;
    grant execute on all functions in schema ${app.schema} to ${role};
    create view runner.adding as select runner.enqueue('echo', 1) as a, runner.enqueue('echo', 2, now()) as b`);
    const grants = () =>
      app.sql(
        "select oid, proacl from pg_proc where proname = 'enqueue' and pronamespace = $1::regnamespace order by oid",
        [app.schema],
      );
    const before = await grants();
    const queue = new Queue({ databaseUrl: DATABASE_URL.replace('postgres@', `${role}@`), schema: app.schema });
    app.onEnd(() => queue.close());
    await assert.rejects(
      queue.add('echo'),
      /needs an upgrade that this role may not make.*`runner migrate` as its owner/,
    );

    await app.cli(['migrate']);
    assert.deepEqual(await grants(), before);
    const [{ a, b }] = await app.sql('select * from runner.adding');
    assert.deepEqual([(await queue.get(a)).payload, (await queue.get(b)).payload], [1, 2]);
    assert.equal((await queue.add('echo')).id, `${Number(b) + 1}`);
  },
);
