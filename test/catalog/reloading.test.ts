import assert from 'node:assert/strict';
import { readdirSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { project, taskModule } from '../support/project.ts';
import { until } from '../support/until.ts';

const gives = (app, task, expected) =>
  until(`${task} gives ${expected}`, async () => (await app.run(task)).result === expected);

for (const extension of ['ts', 'js']) {
  test(`with watch, a new or changed .${extension} module, or a file that it imports, takes effect`, async (t) => {
    const app = project(t);
    await app.worker({ watch: true, pollInterval: '1h' });
    const waiting = await app.add('deep/a');
    const module = (word, options = '') =>
      taskModule(
        `task({ ${options} run: () => '${word} ' + helper })`,
        `import { helper } from '../../lib/helper.${extension}';`,
      );
    const helper = (text) => app.write(`lib/helper.${extension}`, `export const helper = '${text}';`);
    helper('one');
    app.write(`runners/deep/a.${extension}`, module('first'));
    assert.equal((await app.finished(waiting)).result, 'first one');
    helper('two');
    await gives(app, 'deep/a', 'first two');
    app.write(`runners/deep/a.${extension}`, module('second', 'fresh: true, maxAttempts: 7,'));
    await gives(app, 'deep/a', 'second two');
    assert.equal((await app.run('deep/a')).maxAttempts, 7);
    helper('three');
    await gives(app, 'deep/a', 'second three');
  });
}

test('a running attempt finishes on the old code, late imports included', async (t) => {
  const app = project(t);
  const version = (n) => {
    app.write('runners/_late.ts', `export default ${n};`);
    const run = `async ({ held }) => { if (held) { note('held'); await gate('go'); } return ${n} * 10 + (await import('./_late.ts')).default; }`;
    app.write('runners/a.ts', taskModule(run));
  };
  version(1);
  const worker = await app.worker({ concurrency: 2 });
  const held = await app.add('a', { held: true });
  await app.noted('held');
  for (const n of [2, 3]) {
    version(n);
    await worker.reload();
    assert.equal((await app.run('a')).result, n * 11);
  }
  app.open('go');
  const { result, errors } = await app.finished(held);
  assert.deepEqual([result, errors], [11, []]);
  assert.equal((await app.run('a')).result, 33);
});

test('a module that breaks or goes takes nothing else down, and its jobs wait unspent', async (t) => {
  const app = project(t, { a: '() => 1', b: '() => 2' });
  await app.worker({ watch: true });
  for (const [spoil, complaint] of [
    [() => app.write('runners/a.js', 'export default ('), /a\.js does not load.*a\.js:1:\d+/],
    [() => app.write('runners/a.ts', taskModule('() => 1')), /Two files are both the task "a"/],
    [() => rmSync(app.path('runners/a.js')), /modules reloaded/],
  ]) {
    app.logs.length = 0;
    spoil();
    await app.logged(complaint);
    const waiting = await app.add('a');
    assert.equal((await app.run('b')).result, 2);
    assert.equal((await app.queue.get(waiting)).status, 'pending');
    rmSync(app.path('runners/a.ts'), { force: true });
    app.write('runners/a.js', taskModule('() => 1'));
    assert.equal((await app.finished(waiting)).attempt, 1);
    await until('it has settled', () => app.logs.filter(({ msg }) => msg === 'modules reloaded').length === 2);
  }
});

test('without --watch only SIGHUP reloads, and reloading under load loses nothing', async (t) => {
  const app = project(t, { a: 'task({ retryOnCrash: true, run: () => 1 })', b: '() => 0' });
  app.write('runners/c.ts', taskModule('(_, { tmpDir }) => tmpDir'));
  const worker = await app.workerProcess(['--concurrency', '2']);
  app.write('runners/a.js', taskModule('task({ retryOnCrash: true, run: () => 2 })'));
  process.kill(worker.pid, 'SIGHUP');
  await worker.said('modules reloaded');
  assert.equal((await app.run('a')).result, 2);

  for (let round = 2; round <= 6; round++) {
    await app.queue.addMany(Array.from({ length: 1000 }, (_, i) => ({ task: i % 2 ? 'a' : 'b' })));
    process.kill(worker.pid, 'SIGHUP');
    await until('it has reloaded', () => worker.output().split('modules reloaded').length > round);
  }
  assert.equal((await app.drained()).completed, 5001);
  assert.deepEqual(await app.sql('select from runner.jobs where attempt <> 1'), []);
  const scratch = readdirSync(`${(await app.run('c')).result.replace(/(\/[^/]+){2}$/, '')}`);
  assert.ok(scratch.filter((name) => name.startsWith('code-')).length <= 2, 'old compiled code is removed');
});

test('a reload that finds no folder is reported, and the worker keeps its modules', async (t) => {
  const app = project(t);
  app.write('runners/a.ts', taskModule('() => 1'));
  const worker = await app.worker();
  rmSync(app.path('runners'), { recursive: true });
  await assert.rejects(worker.reload(), /no runners folder/);
  assert.equal((await app.run('a')).result, 1);
});

test("the database has every task's policy, however they have loaded and been changed one by one", async (t) => {
  const names = Array.from({ length: 12 }, (_, i) => `task-${i}`);
  const app = project(t, Object.fromEntries(names.map((name) => [name, 'task({ maxAttempts: 2, run() {} })'])));
  const worker = await app.worker();
  const sql = `select sum((value -> 'maxAttempts')::int)::int from runner.workers, jsonb_each(policies)
    union all select sum((policy -> 'maxAttempts')::int)::int from runner.tasks`;
  const attemptsAddUpTo = (total) =>
    until(`they add up to ${total}`, async () => (await app.sql(sql)).every(({ sum }) => sum === total));
  await attemptsAddUpTo(24);
  app.write('runners/task-3.js', taskModule('task({ maxAttempts: 7, run() {} })'));
  await worker.reload();
  await attemptsAddUpTo(29);
});
