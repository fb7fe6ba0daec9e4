import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsLinux } from '../../support/needs.ts';
import { childrenOf, project, taskModule } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

const fresh = (run, before) => taskModule(`task({ fresh: true, maxAttempts: 1, run: ${run} })`, before);

test('each fresh attempt has a process that no job has used, which is gone when the job ends', async (t) => {
  const app = project(t, { warm: '() => process.pid' });
  app.write('runners/own.js', fresh('() => ({ pid: process.pid, runs: ++runs })', 'let runs = 0;'));
  await app.worker({ concurrency: 3 });
  const warm = (await app.run('warm')).result;
  const added = await app.queue.addMany(Array.from({ length: 20 }, () => ({ task: 'own' })));
  const results = (await Promise.all(added.map(({ id }) => app.finished(id)))).map(({ result }) => result);
  assert.equal(new Set([warm, ...results.map(({ pid }) => pid)]).size, 21);
  assert.deepEqual(
    results.filter(({ pid, runs }) => runs !== 1 || isAlive(pid)),
    [],
  );
});

test('its process has loaded the module before the job is added, and a dead spare costs nothing', async (t) => {
  const app = project(t);
  app.write('runners/own.js', fresh('() => process.pid', "note('loaded', process.pid);"));
  await app.worker();
  const spare = (but) => until('a spare waits', () => app.notes('loaded').find((pid) => pid !== but && isAlive(pid)));
  const first = await spare();
  assert.equal((await app.run('own')).result, first);
  const second = await spare(first);
  process.kill(second, 'SIGKILL');
  await until('it is dead', () => !isAlive(second));
  const { status, attempt } = await app.run('own');
  assert.deepEqual([status, attempt], ['completed', 1]);
});

test('fresh and other jobs together never exceed the concurrency', async (t) => {
  const run = "async () => { note('running', 1); await gate('full'); await sleep(20); note('running', -1); }";
  const app = project(t, { warm: run });
  app.write('runners/own.js', fresh(run));
  await app.worker({ concurrency: 2, retryOnCrash: true });
  await app.queue.addMany(Array.from({ length: 30 }, (_, i) => ({ task: i % 2 ? 'own' : 'warm' })));
  await app.noted('running', 2);
  app.open('full');
  assert.equal((await app.drained()).completed, 30);
  let running = 0;
  assert.equal(Math.max(...app.notes('running').map((change) => (running += change))), 2);
});

test('what a fresh job leaves behind dies with it, and its failures read as any others', needsLinux, async (t) => {
  const app = project(t);
  const leave =
    "() => { setImmediate(() => setImmediate(() => { for (;;); })); return spawn('sleep', ['60'], { detached: true }).pid; }";
  app.write('runners/leaves.js', fresh(leave, "import { spawn } from 'node:child_process';"));
  app.write('runners/spins.js', fresh('() => { for (;;); }'));
  app.write('runners/exits.js', fresh('() => process.exit(0)'));
  app.write('runners/steps.js', fresh("(_, ctx) => ctx.step('one', () => ctx.enqueue('exits') ?? 1)"));
  await app.worker();
  assert.equal(isAlive((await app.run('leaves')).result), false);
  assert.equal((await app.run('spins', {}, { timeout: '100ms' })).error.cause, 'timeout');
  assert.equal((await app.run('exits')).error.args.exitCode, 0);
  assert.equal((await app.run('steps')).status, 'completed');
  assert.equal((await app.drained()).crashed, 2);
});

test('a fresh module that stops loading costs its jobs nothing', async (t) => {
  const app = project(t);
  app.write('runners/own.js', fresh('() => 1', "if (isOpen('break') && !isOpen('mend')) throw new Error('not now');"));
  await app.worker();
  app.open('break');
  await app.run('own');
  const id = await app.add('own');
  await app.logged(/does not load.*not now/);
  app.open('mend');
  const { status, attempt } = await app.finished(id);
  assert.deepEqual([status, attempt], ['completed', 1]);
});

test('spares stay few however many fresh tasks there are, and exit with the worker', needsLinux, async (t) => {
  const app = project(t);
  for (let i = 0; i < 14; i++) app.write(`runners/own${i}.js`, fresh('() => 1'));
  const worker = await app.workerProcess();
  for (let i = 0; i < 14; i++) assert.equal((await app.run(`own${i}`)).status, 'completed');
  const children = await until('eight spares and one warm child are left', () => {
    const found = childrenOf(worker.pid);
    return found.length === 9 && found;
  });
  process.kill(worker.pid, 'SIGKILL');
  await until('they are gone', () => !children.some(isAlive));
});
