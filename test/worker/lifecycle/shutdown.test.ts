import assert from 'node:assert/strict';
import { test } from 'node:test';
import { project } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

const HELD =
  "async (_, { signal }) => { note('pid', process.pid); signal.onabort = () => note('aborted', signal.reason.name); await gate('go'); return 1; }";

for (const signal of ['SIGTERM', 'SIGINT']) {
  test(`${signal} to the whole group lets the running task finish, claims nothing more and exits 0`, async (t) => {
    const app = project(t, { held: HELD });
    const worker = await app.workerProcess();
    const [first, second] = [await app.add('held'), await app.add('held')];
    const [child] = await app.noted('pid');
    process.kill(-worker.pid, signal);
    process.kill(child, 'SIGTERM');
    await worker.said('worker stopping');
    app.open('go');
    assert.equal((await worker.exited).exitCode, 0);
    assert.equal((await app.queue.get(first)).status, 'completed');
    const { status, attempt } = await app.queue.get(second);
    assert.deepEqual([status, attempt, isAlive(child)], ['pending', 0, false]);
    assert.deepEqual(await app.sql('select from runner.workers'), []);
  });
}

test('SIGINT to every process at once ends the running attempt as a shutdown, not as a crash', async (t) => {
  const app = project(t, { held: HELD });
  const worker = await app.workerProcess();
  const id = await app.add('held');
  const [child] = await app.noted('pid');
  for (const pid of [worker.pid, child]) process.kill(pid, 'SIGINT');
  assert.equal((await worker.exited).exitCode, 0);
  const { status, error } = await app.queue.get(id);
  assert.deepEqual([status, error.cause], ['retrying', 'shutdown']);
});

test('what is left after the drain is killed, counts as an attempt, and is due again at once', async (t) => {
  const app = project(t, { held: HELD });
  const worker = await app.worker({ drain: '100ms', killGrace: '500ms', retryBase: '1h' });
  const id = await app.add('held');
  const [child] = await app.noted('pid');
  await worker.stop();
  const { status, attempt, error, runAt } = await app.queue.get(id);
  assert.deepEqual(
    [status, attempt, error.cause, error.type, runAt],
    ['retrying', 1, 'shutdown', 'WorkerShutdownError', error.at],
  );
  assert.deepEqual([isAlive(child), app.notes('aborted')], [false, ['WorkerShutdownError']]);
});

test('a second signal skips the wait', async (t) => {
  const app = project(t, { held: HELD });
  const worker = await app.workerProcess(['--drain', '1h']);
  const id = await app.add('held');
  await app.noted('pid');
  process.kill(worker.pid, 'SIGINT');
  await worker.said('worker stopping');
  // One that follows at once is taken for an echo of the first.
  const [child] = app.notes('pid');
  await until(
    'it gives up on the task',
    () => app.notes('aborted').length > 0 || !isAlive(child) || !process.kill(worker.pid, 'SIGINT'),
  );
  assert.equal((await worker.exited).exitCode, 0);
  assert.equal((await app.queue.get(id)).error.cause, 'shutdown');
});

test('jobs prefetched are handed back unspent', async (t) => {
  const app = project(t, { quick: "task({ retryOnCrash: true, run: () => note('ran') })" });
  await app.queue.addMany(Array.from({ length: 50_000 }, () => ({ task: 'quick' })));
  const worker = await app.worker({ concurrency: 2, logLevel: 'warn' });
  await app.noted('ran', 2000);
  await worker.stop();
  const { completed, pending } = await app.queue.stats();
  assert.ok(pending > 0);
  assert.deepEqual([completed, completed + pending], [app.notes('ran').length, 50_000]);
  assert.deepEqual(
    await app.sql("select from runner.jobs where status = 'pending' and (attempt > 0 or started_at is not null)"),
    [],
  );
});

test('a program that stops its worker and never closes its queue exits by itself, even if it stops while starting', async (t) => {
  const app = project(t, { a: '() => 42' });
  app.write(
    'main.js',
    `import { Queue, Worker } from 'pg-runner';
    const [queue, worker] = [new Queue(), new Worker({ logLevel: 'silent' })];
    await Promise.all([worker.start(), worker.stop()]);
    await worker.start();
    console.log(await queue.result((await queue.add('a')).id));
    await worker.stop();`,
  );
  const { stdout, stderr, exitCode } = await app.node(['main.js'], { timeout: 30_000 });
  assert.deepEqual([stdout, stderr, exitCode], ['42', '', 0]);
});

test('a signal that a wrapper such as npm passes on again still lets the running task finish', async (t) => {
  const app = project(t, { held: HELD });
  app.write('echo.js', "process.once('SIGINT', () => setImmediate(() => process.emit('SIGINT')));");
  const worker = await app.workerProcess([], { nodeFlags: ['--import', app.path('echo.js')] });
  const id = await app.add('held');
  await app.noted('pid');
  process.kill(worker.pid, 'SIGINT');
  await worker.said('worker stopping');
  await app.cli(['stats']);
  app.open('go');
  assert.deepEqual([(await worker.exited).exitCode, (await app.queue.get(id)).status], [0, 'completed']);
});
