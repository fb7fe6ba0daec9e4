import assert from 'node:assert/strict';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { execa } from 'execa';
import fc from 'fast-check';
import { needsLinux, needsProgram } from '../../support/needs.ts';
import { CLI, project } from '../../support/project.ts';
import { SEED } from '../../support/property.ts';
import { isAlive, until } from '../../support/until.ts';

const env = { DATABASE_URL: undefined };

function embedded(t, tasks = {}, root = '.') {
  const app = project(t, tasks);
  const pidFile = app.path(join(root, '.runner/server.pid'));
  const server = () => (existsSync(pidFile) ? Number(readFileSync(pidFile, 'utf8')) : 0);
  const killServer = async () => {
    const pid = server();
    if (pid && isAlive(pid)) process.kill(pid, 'SIGKILL');
    await until('the server is dead', () => !pid || !isAlive(pid));
  };
  app.onEnd(killServer);
  const runner = async (...args) => {
    const { stdout, stderr, exitCode } = await app.cli(args, { env, cwd: app.path(root) });
    assert.equal(exitCode, 0, stderr);
    return stdout;
  };
  return { ...app, server, killServer, runner };
}

test('several terminals share one embedded database, which only its owner can open and which exits when unused', async (t) => {
  const app = embedded(t, { double: '({ n }) => n * 2' });
  const ids = await Promise.all([1, 2, 3, 4].map((n) => app.runner('enqueue', 'double', `{"n":${n}}`)));
  assert.deepEqual(ids.toSorted(), ['1', '2', '3', '4']);
  for (const path of ['.runner', '.runner/.s.PGSQL.5432']) assert.equal(statSync(app.path(path)).mode & 0o077, 0);

  // With no poll to come, only a notification from another process can start this job.
  const worker = await app.workerProcess(['--poll-interval', '1h'], { env });
  const fromSubfolder = await app.cli(['enqueue', 'double', '{"n":21}', '--wait'], { env, cwd: app.path('runners') });
  assert.equal(fromSubfolder.stdout, '42');
  process.kill(worker.pid, 'SIGTERM');
  assert.equal((await worker.exited).exitCode, 0);

  const pid = app.server();
  await until('the server has left', () => !isAlive(pid));
  assert.equal(JSON.parse(await app.runner('stats', '--json')).completed, 5);
});

test('whenever the server is killed, while it is being created too, what was acknowledged is still there', async (t) => {
  const app = embedded(t);
  app.write(
    'producer.js',
    `import { Queue } from 'pg-runner'; import { note, isOpen } from 'probe';
    const queue = new Queue();
    for (let n = 0; !isOpen('stop'); n++) await queue.add('a', { n }).then(({ id }) => note('acknowledged', [id, n]), () => {});`,
  );
  const producer = app.node(['producer.js'], { env });
  await until('it is half made', () => existsSync(app.path('.runner/data.new/base')));
  await app.killServer();
  for (const more of fc.sample(fc.integer({ min: 1, max: 300 }), { seed: SEED, numRuns: 4 })) {
    await app.noted('acknowledged', app.notes('acknowledged').length + more);
    await app.killServer();
  }
  app.open('stop');
  assert.equal((await producer).exitCode, 0);
  const jobs = JSON.parse(await app.runner('jobs', 'list', '--json', '--limit', '100000'));
  const stored = new Map(jobs.map(({ id, payload }) => [id, payload.n]));
  assert.deepEqual(
    app.notes('acknowledged').filter(([id, n]) => stored.get(id) !== n),
    [],
  );
});

test('a worker outlives its killed server, and a client killed inside a transaction leaves nothing', async (t) => {
  const app = embedded(t, { held: "async () => { note('started'); await gate('go'); return 1; }" });
  await app.workerProcess([], { env });
  const waiting = app.runner('enqueue', 'held', '--wait');
  await app.noted('started');
  await app.killServer();
  app.open('go');
  assert.equal(await waiting, '1');

  const importer = app.cli(['enqueue', 'held', '--file', '-'], { env });
  await new Promise((resolve) => importer.stdin.write('{}\n'.repeat(300_000), resolve));
  importer.kill('SIGKILL');
  assert.equal(JSON.parse(await app.runner('jobs', 'list', '--json')).length, 1);
  assert.equal(app.notes('started').length, 1);
});

test('an import that holds the database for longer than a lease gets no running job killed', async (t) => {
  const app = embedded(t, {
    held: "task({ retryOnCrash: true, async run() { note('started'); await gate('go'); return 1; } })",
  });
  const worker = await app.workerProcess(['--lease', '2s', '--queues', 'default'], { env });
  const waiting = app.runner('enqueue', 'held', '--wait');
  await app.noted('started');
  const importer = app.cli(['enqueue', 'held', '--queue', 'later', '--file', '-'], { env });
  importer.stdin.write('{}\n'.repeat(30_000));
  // By then the worker's other statements have timed out too, which takes more than two leases.
  await worker.said('Polling for jobs failed');
  importer.stdin.end();
  assert.equal((await importer).exitCode, 0);
  await worker.said('The heartbeat works again');
  app.open('go');
  assert.deepEqual([await waiting, app.notes('started').length], ['1', 1]);
});

test('a commit is flushed to the disk before it is acknowledged', needsProgram('strace'), async (t) => {
  const app = embedded(t);
  await app.runner('migrate');
  await app.killServer();
  const trace = ['-f', '-y', '-s', '200', '-e', 'trace=fsync,read,write,writev', '-o', app.path('trace')];
  const traced = execa('strace', [...trace, process.execPath, CLI, 'enqueue', 'a', '"marker"'], {
    cwd: app.folder,
    env: { ...env, RUNNER_SCHEMA: app.schema },
    reject: false,
  });
  await new Promise((resolve) => traced.stdout.once('data', resolve));
  const pid = app.server();
  await app.killServer();
  await traced;
  const calls = readFileSync(app.path('trace'), 'utf8')
    .split('\n')
    .filter((line) => line.startsWith(`${pid} `));
  const afterRequest = calls.slice(calls.findIndex((line) => /read.*add_jobs/.test(line)));
  const flush = afterRequest.findIndex((line) => /fsync\(\d+<.*pg_wal/.test(line));
  const reply = afterRequest.findIndex((line) => /writev?\(\d+<(socket|UNIX).*new_ids/.test(line));
  assert.ok(flush > 0 && flush < reply, `flush at ${flush}, reply at ${reply}`);
});

test('a project whose path is too long for a socket works', needsLinux, async (t) => {
  const root = join('a'.repeat(100), 'b'.repeat(100));
  const app = embedded(t, {}, root);
  app.write(join(root, 'package.json'), '{}');
  assert.equal(await app.runner('enqueue', 'a'), '1');
});

test('a database that cannot start says why', async (t) => {
  const app = embedded(t);
  app.write('.runner/data', 'a file where its folder should be');
  const { exitCode, stderr } = await app.cli(['stats'], { env });
  assert.equal(exitCode, 1);
  assert.match(stderr, /The embedded database in .*\.runner did not start: \S/);
});

test('the embedded database is never a fallback, and production must ask for it', async (t) => {
  const app = embedded(t);
  for (const [variables, message] of [
    [{ DATABASE_URL: '' }, /DATABASE_URL is empty/],
    [{ DATABASE_URL: 'localhost' }, /DATABASE_URL must be a URL/],
    [{ ...env, NODE_ENV: 'production' }, /must be asked for, with --embedded/],
  ]) {
    const { exitCode, stderr } = await app.cli(['enqueue', 'a'], { env: variables });
    assert.equal(exitCode, 2);
    assert.match(stderr, message);
  }
  assert.equal(existsSync(app.path('.runner')), false);
  assert.equal((await app.cli(['enqueue', 'a', '--embedded'], { env: { NODE_ENV: 'production' } })).stdout, '1');
  assert.equal(existsSync(app.path('.runner')), true);
});
