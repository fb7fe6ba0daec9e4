// Each task here is installed twice, trusted and untrusted, and tries something that the test has set up for it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { execa } from 'execa';
import { installInto } from '../../support/install.ts';
import { needsProgram } from '../../support/needs.ts';
import { SERVICE_USER } from '../../support/postgres.ts';
import { project } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

const PRELUDE = `import fs from 'node:fs'; import net from 'node:net'; import cp from 'node:child_process'; import { once } from 'node:events';`;

const TRIES = {
  variable: 'return process.env.MARKER ?? "unset"',
  variables: 'return Object.keys(process.env).sort()',
  read: 'return fs.readFileSync(given, "utf8")',
  write: 'fs.writeFileSync(given, "written"); return "written"',
  connect: 'const socket = net.connect(given); await once(socket, "connect"); socket.destroy(); return "connected"',
  load: 'return (await import(given)).secret',
  signal: 'return process.kill(given, "SIGWINCH")',
  seeProcess: 'return fs.readFileSync("/proc/" + given + "/cmdline", "utf8").includes("start")',
  spawn: `const started = await Promise.allSettled(Array.from({ length: 100 }, () => once(cp.spawn('sleep', ['600'], { stdio: 'ignore' }), 'spawn')));
    return started.filter(({ status }) => status === 'fulfilled').length`,
  fill: 'const file = ctx.tmpDir + "/big"; for (let i = 0; i < 30; i++) fs.appendFileSync(file, Buffer.alloc(1e7)); return fs.statSync(file).size',
  enqueue: 'ctx.enqueue("variable"); return "enqueued"',
  run: 'return cp.spawnSync(given[0], given.slice(1)).status',
  privileges:
    'return /^CapEff:\\s+(\\w+).*^NoNewPrivs:\\s+(\\d)/ms.exec(fs.readFileSync("/proc/self/status", "utf8")).slice(1)',
};

const CONFIG = `export default { sandbox: {
  'untrusted/granted/**': { network: true, env: ['MARKER'], read: ['.'], write: ['drop'], maxProcesses: 200, tmpSize: '400MB' },
} };`;

async function sandboxProject(t, user) {
  const app = project(t);
  for (const [name, body] of Object.entries(TRIES)) {
    const source = `${PRELUDE} export default async ({ given }, ctx) => { try { ${body} } catch (error) { return error.code ?? error.message; } };`;
    for (const folder of ['', 'untrusted/walled/', 'untrusted/granted/'])
      app.write(`runners/${folder}${name}.js`, source);
  }
  app.write('runners/untrusted/neighbour.js', 'export const secret = "next door"; export default () => {};');
  app.write('runners/untrusted/walled/_own.js', 'export const secret = "its own";');
  app.write('runner.config.ts', CONFIG);
  app.write('secret.txt', 'secret');
  app.write('drop/.keep', '');
  const cli = installInto(app.folder, user);
  const worker = await app.workerProcess([], { ...user, cli, env: { MARKER: 'marked' } });
  const outcome = async (task, given) => {
    const { result, error } = await app.run(task, { given }, { maxAttempts: 1 });
    return error ? String(error) : result;
  };
  const attempt = async (name, given?) => ({
    walled: await outcome(`untrusted/walled/${name}`, given),
    granted: await outcome(`untrusted/granted/${name}`, given),
    trusted: await outcome(name, given),
  });
  return { app, cli, worker, attempt };
}

async function listening(t, address) {
  const server = createServer((socket) => socket.on('error', () => {}).end()).listen(address);
  t.after(() => server.close());
  await once(server, 'listening');
  return server.address();
}

for (const user of SERVICE_USER ? [undefined, SERVICE_USER] : [undefined]) {
  test(
    `the walls, for a worker run by ${user || !SERVICE_USER ? 'an ordinary user' : 'root'}`,
    needsProgram('bwrap'),
    async (t) => {
      const { app, cli, worker, attempt } = await sandboxProject(t, user);
      const wall = (name, tried, given, [walled, granted, trusted]) =>
        t.test(name, async () => assert.deepEqual(await attempt(tried, given), { walled, granted, trusted }));

      await wall("the worker's variables", 'variable', null, ['unset', 'marked', 'marked']);
      await t.test('any other variable', async () => {
        assert.deepEqual((await attempt('variables')).walled, ['HOME', 'LANG', 'PATH', 'PWD', 'TMPDIR']);
      });
      await wall('reading a file outside', 'read', app.path('secret.txt'), ['ENOENT', 'secret', 'secret']);
      await wall('writing a file outside', 'write', app.path('drop/new'), ['ENOENT', 'written', 'written']);
      await wall('writing its own code', 'write', app.path('runners/untrusted/walled/_new'), [
        'EROFS',
        'EROFS',
        'written',
      ]);
      await wall('writing a dependency', 'write', app.path('node_modules/new'), ['EROFS', 'EROFS', 'written']);
      await t.test("the machine's shared memory", async () => {
        const path = `/dev/shm/${app.schema}`;
        assert.deepEqual(await attempt('write', path), { walled: 'written', granted: 'written', trusted: 'written' });
        assert.deepEqual(await attempt('read', path), { walled: 'ENOENT', granted: 'ENOENT', trusted: 'written' });
      });
      await execa('rm', [`/dev/shm/${app.schema}`]);

      const { port } = await listening(t, { host: '127.0.0.1', port: 0 });
      await wall('a loopback listener', 'connect', { host: '127.0.0.1', port }, [
        'ECONNREFUSED',
        'connected',
        'connected',
      ]);

      await t.test("the embedded database's socket, even in a project that is granted", async () => {
        const waiting = app.node([cli, 'enqueue', 'nothing', '--wait'], { ...user, env: { DATABASE_URL: undefined } });
        const path = app.path('.runner/.s.PGSQL.5432');
        await until('the database listens', () => existsSync(path));
        assert.deepEqual(await attempt('connect', { path }), {
          walled: 'ENOENT',
          granted: 'ENOENT',
          trusted: 'connected',
        });
        waiting.kill();
        const server = Number((await attempt('read', app.path('.runner/server.pid'))).trusted);
        process.kill(server, 'SIGKILL');
        await until('the database is gone', () => !isAlive(server));
      });

      const neighbour = app.path('runners/untrusted/neighbour.js');
      await wall("a neighbour's module", 'load', neighbour, ['ERR_MODULE_NOT_FOUND', 'next door', 'next door']);
      await wall(
        'but not its own folder',
        'load',
        app.path('runners/untrusted/walled/_own.js'),
        Array(3).fill('its own'),
      );
      await wall('a signal to the worker', 'signal', worker.pid, ['ESRCH', 'ESRCH', true]);
      await wall('sight of the worker', 'seeProcess', worker.pid, ['ENOENT', 'ENOENT', true]);
      await t.test('too many processes', async () => {
        const { walled, ...others } = await attempt('spawn');
        assert.ok(walled > 40 && walled < 64, `${walled}`);
        assert.deepEqual(others, { granted: 100, trusted: 100 });
      });
      await wall('a full scratch folder', 'fill', null, ['ENOSPC', 3e8, 3e8]);
      await t.test('enqueueing', async () => {
        const { walled, granted, trusted } = await attempt('enqueue');
        assert.match(walled, /cannot enqueue/);
        assert.deepEqual([granted, trusted], [walled, 'enqueued']);
      });
      await wall('a namespace of its own', 'run', ['unshare', '--user', 'true'], [1, 1, 0]);
      await t.test('gaining privileges', async () => {
        const { walled, trusted } = await attempt('privileges');
        assert.deepEqual([walled[1], trusted[1]], ['1', '0']);
        // Root's sandbox may keep the one that lets it read what is mounted for it.
        assert.match(walled[0], user || !SERVICE_USER ? /^0+$/ : /^0+2?$/);
      });
    },
  );
}
