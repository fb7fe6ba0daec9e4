import assert from 'node:assert/strict';
import { once } from 'node:events';
import { chmodSync, chownSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { execa } from 'execa';
import pg from 'pg';
import { DatabaseError, Queue } from 'pg-runner';
import { message } from '../../../src/store/embedded/wire.ts';
import { needsProgram, needsServer } from '../../support/needs.ts';
import { SERVICE_USER, serviceFolder, startPostgres } from '../../support/postgres.ts';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const TASKS = {
  a: '() => 1',
  held: "async ({ size = 0 }) => { note('started'); await gate('go'); return (await import('node:crypto')).randomBytes(size).toString('hex'); }",
};
const needs = (...programs) => ({ skip: needsServer.skip || needsProgram(...programs).skip });

/** A server of its own, and a project that uses it as a role with a password and no more rights than owning its schema. */
async function asPlainRole(t, { settings = [], wrapper = [], query = '', database = '' } = {}) {
  const server = await startPostgres(settings, wrapper);
  const admin = new pg.Pool({ connectionString: server.url, max: 1 }).on('error', () => {});
  const app = project(
    t,
    TASKS,
    `${server.url.replace('postgres@', 'app:hunter2@').replace(/postgres$/, 'app')}${query}`,
  );
  t.after(() => admin.end().then(() => server.remove()));
  app.write('hba', 'host all postgres 127.0.0.1/32 trust\nhost all app 127.0.0.1/32 scram-sha-256\n');
  await execa('cp', [app.path('hba'), join(server.folder, 'data/pg_hba.conf')]);
  for (const sql of ["create role app login password 'hunter2'", ...database.split(';'), 'select pg_reload_conf()'])
    await admin.query(sql);
  if (!database) await admin.query('create database app');
  const owner = new pg.Client(server.url.replace(/postgres$/, 'app'));
  await owner.connect();
  await owner.query(`create schema ${app.schema} authorization app`);
  await owner.end();
  const disconnect = () =>
    admin.query("select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = 'app'");
  return { app, server, admin, disconnect };
}

async function assertRefused(app, why, env = {}) {
  const { exitCode, stdout, stderr } = await app.cli(['start'], { env });
  assert.equal(exitCode, 1);
  assert.match(stderr, why);
  assert.doesNotMatch(stdout + stderr, /hunter|\n +at /);
}

test(
  'a role that only owns its schema can do everything, and one that lacks that is told so',
  needsServer,
  async (t) => {
    const { app } = await asPlainRole(t);
    await app.worker();
    assert.equal((await app.run('a', {}, { unique: true })).result, 1);
    await assertRefused(app, /permission denied for database app/, { RUNNER_SCHEMA: 'other' });
  },
);

test('a wrong password or database ends the start, and a changed password a running worker', needsServer, async (t) => {
  const { app, admin, disconnect } = await asPlainRole(t);
  await assertRefused(app, /password authentication failed/, {
    DATABASE_URL: app.databaseUrl.replace('hunter2', 'hunter3'),
  });
  await assertRefused(app, /database "appp" does not exist/, { DATABASE_URL: `${app.databaseUrl}p` });
  const worker = await app.workerProcess(['--lease', '1s']);
  await admin.query("alter role app password 'other'");
  await disconnect();
  const { exitCode, stderr } = await worker.exited;
  assert.equal(exitCode, 1);
  assert.match(stderr, /^error: .*password authentication failed/);
});

for (const [change, sql, why] of [
  [
    'migrated by newer code',
    "insert into runner.runner_migrations values ('999_future.sql', now())",
    /newer pg-runner/,
  ],
  ['dropped', 'drop table runner.unfinished_jobs cascade', /does not exist/],
]) {
  test(`a worker whose schema is ${change} stops, and says why`, async (t) => {
    const app = project(t, TASKS);
    const worker = await app.worker({ lease: '1s' });
    await app.sql(sql);
    await assert.rejects(worker.stopped(), why);
    assert.equal(app.logs.filter(({ level }) => level === 60).length, 1);
  });
}

test(
  'too many connections are waited out, at the start and later, and a signal ends the wait',
  needsServer,
  async (t) => {
    const { app, admin, disconnect } = await asPlainRole(t);
    const allow = (limit) => admin.query(`alter role app connection limit ${limit}`);
    await allow(0);
    const impatient = app.cli(['start']);
    await new Promise((resolve) => impatient.stdout.once('data', resolve));
    impatient.kill('SIGTERM');
    assert.equal((await impatient).exitCode, 0);

    const starting = app.worker({ lease: '1s' });
    await app.logged(/Connecting failed.*too many connections/);
    await allow(-1);
    await starting;
    const id = await app.add('held');
    await app.noted('started');
    await allow(0);
    await disconnect();
    app.open('go');
    await app.logged(/Settling and claiming failed.*too many connections/);
    await app.logged(/could not reach the database/);
    await allow(-1);
    assert.deepEqual([(await app.finished(id)).status, app.notes('started').length], ['completed', 1]);
  },
);

test(
  'a database that turns read-only, as in a failover, is waited out, but refuses a start',
  needsServer,
  async (t) => {
    const { app, admin, disconnect } = await asPlainRole(t);
    await app.worker({ lease: '1s' });
    const id = await app.add('held');
    await app.noted('started');
    await admin.query('alter database app set default_transaction_read_only = on');
    await disconnect();
    app.open('go');
    await app.logged(/Settling and claiming failed.*read-only/);
    await assertRefused(app, /read-only transaction/);
    await assert.rejects(app.add('a'), /read-only transaction/);
    await admin.query('alter database app reset default_transaction_read_only');
    assert.deepEqual([(await app.finished(id)).status, app.notes('started').length], ['completed', 1]);
  },
);

test('a full disk refuses an enqueue, and an outcome waits until there is room', needs('bwrap'), async (t) => {
  const disk = serviceFolder();
  const { app } = await asPlainRole(t, {
    wrapper: ['bwrap', '--dev-bind', '/', '/', '--size', `${24 * 1024 * 1024}`, '--tmpfs', disk],
    database: `create tablespace small location '${disk}'; create database app tablespace small`,
  });
  t.after(() => rmSync(disk, { recursive: true }));
  await app.worker();
  const id = await app.add('held', { size: 2_000_000 });
  await app.noted('started');
  await app.sql('create table runner.filler (n integer)');
  await assert.rejects(app.sql('insert into runner.filler select generate_series(1, 10000000)'), { code: '53100' });
  app.open('go');
  await app.logged(/Settling and claiming failed.*No space left/);
  await assert.rejects(app.queue.addMany(Array(10_000).fill({ task: 'a' })), /No space left/);
  await app.sql('drop table runner.filler');
  assert.deepEqual([(await app.finished(id)).result.length, app.notes('started').length], [4_000_000, 1]);
  assert.equal((await app.queue.list()).length, 1);
});

test('sslmode=verify-full works, and refuses another authority or another name', needs('openssl'), async (t) => {
  const folder = serviceFolder();
  const file = (name) => join(folder, name);
  for (const name of ['server', 'other']) {
    const subject = ['-subj', '/CN=unused', '-addext', 'subjectAltName=DNS:localhost'];
    await execa('openssl', [
      'req',
      '-x509',
      '-newkey',
      'rsa:2048',
      '-nodes',
      ...subject,
      '-keyout',
      file(`${name}.key`),
      '-out',
      file(`${name}.crt`),
    ]);
  }
  chmodSync(file('server.key'), 0o600);
  if (SERVICE_USER) chownSync(file('server.key'), SERVICE_USER.uid, SERVICE_USER.gid);
  const { app, admin } = await asPlainRole(t, {
    settings: ['ssl=on', `ssl_cert_file=${file('server.crt')}`, `ssl_key_file=${file('server.key')}`],
    query: `?host=localhost&sslmode=verify-full&sslrootcert=${file('server.crt')}`,
  });
  t.after(() => rmSync(folder, { recursive: true }));
  await app.workerProcess(['--poll-interval', '1h']);
  assert.equal((await app.run('a')).result, 1);
  const { rows } = await admin.query(
    "select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where usename = 'app'",
  );
  assert.deepEqual(rows, [{ ssl: true }]);
  await assertRefused(app, /self.signed certificate/, {
    DATABASE_URL: app.databaseUrl.replace('server.crt', 'other.crt'),
  });
  await assertRefused(app, /does not match certificate/, {
    DATABASE_URL: app.databaseUrl.replace('host=localhost', 'host=127.0.0.1'),
  });
});

for (const offset of [3_600_000, -3_600_000]) {
  test(`a worker whose clock is an hour ${offset > 0 ? 'fast' : 'slow'} keeps the database's time`, async (t) => {
    const app = project(t, {
      ...TASKS,
      flaky:
        "task({ retryDelay: '300ms', ttl: '30m', run(_, { attempt }) { if (attempt === 1) throw 1; return Date.now(); } })",
      ticks: "task({ cron: '* * * * * *', run() {} })",
    });
    app.write(
      'clock.cjs',
      `const Real = Date;
      globalThis.Date = class extends Real {
        constructor(...given) { super(...(given.length > 0 ? given : [Date.now()])); }
        static now = () => Real.now() + ${offset};
      };`,
    );
    const neighbour = await app.worker({ queues: ['own'] });
    const [held, later] = [await app.add('held', {}, { queue: 'own' }), await app.add('a', {}, { delay: '30m' })];
    await app.workerProcess(['--queues', 'default', '--lease', '1s'], {
      env: { NODE_OPTIONS: `--require ${app.path('clock.cjs')}` },
    });
    await app.noted('started');
    const { id, result, errors, startedAt } = await app.run('flaky');
    assert.ok(Math.abs(result - offset - startedAt) < 60_000 && startedAt - errors[0].at >= 300);
    await until('it has ticked', async () => (await app.queue.stats({ task: 'ticks' })).completed >= 2);
    app.open('go');
    assert.equal((await app.finished(held)).status, 'completed');
    await neighbour.stop();
    const ticks = (await app.queue.list({ task: 'ticks' })).length;
    await until('it ticks alone', async () => (await app.queue.list({ task: 'ticks' })).length > ticks);
    assert.deepEqual([(await app.queue.get(later)).status, (await app.queue.get(id)).status], ['pending', 'completed']);
  });
}

test('limits stay exact where transactions default to a stricter isolation', needsServer, async (t) => {
  const { app, admin } = await asPlainRole(t);
  await admin.query("alter database app set default_transaction_isolation = 'serializable'");
  app.write(
    'runners/one.js',
    "import { note, sleep } from 'probe'; export default { concurrency: 1, async run() { note('n', 1); await sleep(1); note('n', -1); } };",
  );
  await Promise.all([app.worker({ concurrency: 2 }), app.worker({ concurrency: 2 })]);
  await app.queue.addMany(Array.from({ length: 400 }, (_, n) => ({ task: n % 4 ? 'a' : 'one' })));
  assert.equal((await app.drained()).completed, 400);
  let running = 0;
  assert.equal(Math.max(...app.notes('n').map((change) => (running += change))), 1);
  assert.deepEqual(
    app.logs.filter(({ level }) => level > 30).map(({ msg }) => msg),
    [],
  );
});

test('with no limit on its drain, a worker that can never store an outcome still exits, and says so', async (t) => {
  const app = project(t, TASKS);
  const worker = await app.workerProcess(['--lease', '1s', '--drain', 'none']);
  await app.add('held');
  await app.noted('started');
  await app.sql('drop table runner.unfinished_jobs cascade');
  app.open('go');
  await worker.said('waiting will not mend');
  for (const signal of ['SIGTERM', 'SIGINT']) process.kill(worker.pid, signal);
  const { exitCode, stdout, stderr } = await worker.exited;
  assert.deepEqual([exitCode, stdout.includes('without storing 1 outcome'), stderr.split('\n').length], [1, true, 1]);
});

test('a backend that is ended just as it becomes ready fails one call, and not the process', async (t) => {
  const farewell = message('E', 'SFATAL\0C57P01\0Mterminating connection due to administrator command\0\0');
  const answer = Buffer.concat([message('R', Buffer.alloc(4)), message('Z', 'I'), farewell]);
  const server = createServer((socket) => socket.on('error', () => {}).once('data', () => socket.end(answer)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const databaseUrl = `postgres://postgres@127.0.0.1:${server.address().port}/postgres`;
  const pool = new pg.Pool({ connectionString: databaseUrl });
  t.after(() => pool.end().then(() => server.close()));
  for (const queue of [new Queue({ databaseUrl }), new Queue({ pool })]) {
    await assert.rejects(queue.add('a'), DatabaseError);
    await queue.close();
  }
});
