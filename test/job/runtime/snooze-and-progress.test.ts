import assert from 'node:assert/strict';
import { test } from 'node:test';
import { describeProgress } from '../../../dist/cli/output/progress-bar.js';
import { needsProgram } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

test('a snooze spends no attempt, even if it is caught, and keeps steps but no chained job', async (t) => {
  const run = `async (_, ctx) => {
    note('runs', [ctx.attempt, await ctx.step('once', () => (note('step'), 1))]);
    ctx.enqueue('chained');
    if (!isOpen('go')) try { ctx.snooze('20ms'); } catch {}
    return 'done';
  }`;
  const app = project(t, {
    a: `task({ maxAttempts: 1, run: ${run} })`,
    later: '(length, { snooze }) => snooze(length)',
  });
  await app.worker({ pollInterval: '1h' });
  const id = await app.add('a');
  await app.noted('runs', 4);
  app.open('go');
  const { result, attempt, errors } = await app.finished(id);
  assert.deepEqual(
    [result, attempt, errors, app.notes('runs')[3], app.notes('step').length],
    ['done', 1, [], [1, 1], 1],
  );
  assert.equal((await app.queue.stats({ task: 'chained' })).pending, 1);

  const later = await app.job(await app.add('later', '1h'), 'put off', ({ runAt }) => runAt > Date.now() + 3_000_000);
  assert.deepEqual([later.status, later.attempt], ['pending', 0]);
  assert.match(
    (await app.run('later', 60, { maxAttempts: 1 })).error.message,
    /ctx.snooze must be a duration with a unit/,
  );
});

test('progress can be read while a job runs, from a busy loop too, and the last value stays', async (t) => {
  const app = project(t, {
    busy: "(_, ctx) => { ctx.progress(10); ctx.progress({ done: 1, total: 2 }); while (!isOpen('go')); for (let n = 0; n <= 100000; n++) ctx.progress(n); }",
    dies: "(_, { progress }) => { progress(1); progress('\\0 last'); process.exit(1); }",
    large: "(_, ctx) => ctx.progress('x'.repeat(5000))",
    quiet: '() => {}',
  });
  await app.worker({ maxAttempts: 1 });
  const id = await app.add('busy');
  await app.job(id, 'half done', ({ progress }) => progress?.done === 1);
  assert.match((await app.cli(['jobs', 'show', id])).stdout, /progress +█+░+ +50% 1\/2/);
  app.open('go');
  assert.equal((await app.finished(id)).progress, 100_000);
  assert.equal((await app.run('quiet')).progress, null);
  assert.equal((await app.run('dies')).progress, '\0 last');
  assert.match((await app.run('large')).error.message, /limit of 4 KB/);
});

test('enqueue --wait shows progress as a bar on stderr', async (t) => {
  const app = project(t, {
    a: "async (_, ctx) => { ctx.progress({ percent: 40, message: 'a\\x1b[2J' }); await gate('go'); return 1; }",
  });
  await app.worker();
  const waiting = app.cli(['enqueue', 'a', '--wait']);
  let stderr = '';
  waiting.stderr.on('data', (chunk) => (stderr += chunk));
  await until('the bar is shown', () => /█{12}░{18} +40% a\\u001b/.test(stderr));
  app.open('go');
  assert.equal((await waiting).stdout, '1');
  assert.deepEqual(
    [-5, 250, 'resizing', { done: 1, total: 0 }].map((value) => describeProgress(value).replace(/[█░]+ +/, '')),
    ['0%', '100%', 'resizing', '{"done":1,"total":0}'],
  );
});

test(
  'a sandboxed task may report progress and limit itself, but not snooze or have a schedule',
  needsProgram('bwrap'),
  async (t) => {
    const app = project(t);
    app.write(
      'runners/untrusted/a.js',
      'export default { concurrency: 1, run(_, ctx) { ctx.progress(50); ctx.snooze(0); } };',
    );
    app.write('runners/untrusted/b.js', "export default { cron: '* * * * * *', run() {} };");
    await app.worker();
    const { progress, status, error } = await app.run('untrusted/a');
    assert.deepEqual([progress, status], [50, 'failed']);
    assert.match(error.message, /cannot snooze/);
    await app.logged(/b\.js does not load.*cannot have a schedule/);
  },
);
