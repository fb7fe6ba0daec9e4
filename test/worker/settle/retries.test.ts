import assert from 'node:assert/strict';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { project, ROOT, taskModule } from '../../support/project.ts';

test('a flaky task succeeds on retry, and every failed attempt stays on the job with its time and stack', async (t) => {
  const app = project(t, {
    flaky: `task({ maxAttempts: 3, retryDelay: ['50ms', '200ms'], run(_, ctx) {
      note('ctx', [ctx.jobId, ctx.task, ctx.attempt, ctx.maxAttempts, ctx.final, Date.now()]);
      if (!ctx.final) throw new TypeError('try ' + ctx.attempt);
      return 'done';
    } })`,
  });
  // No poll will come in time: a retry starts when it is due.
  await app.worker({ pollInterval: '1h' });
  const job = await app.run('flaky');
  assert.deepEqual([job.status, job.result, job.error, job.attempt, job.retryCount], ['completed', 'done', null, 3, 2]);
  assert.deepEqual(
    job.errors.map(({ attempt, cause, type, message }) => [attempt, cause, type, message]),
    [
      [1, 'error', 'TypeError', 'try 1'],
      [2, 'error', 'TypeError', 'try 2'],
    ],
  );
  assert.ok(job.errors.every(({ at, stack }) => at instanceof Date && /flaky\.js:\d+:\d+\)$/.test(stack)));
  const seen = app.notes('ctx');
  assert.deepEqual(
    seen.map((ctx) => ctx.slice(0, 5)),
    [1, 2, 3].map((attempt) => [job.id, 'flaky', attempt, 3, attempt === 3]),
  );
  assert.ok(seen[1][5] - seen[0][5] >= 50 && seen[2][5] - seen[1][5] >= 200);
});

test("the default backoff comes from the worker's base and cap", async (t) => {
  const app = project(t, { fails: '() => { throw new Error(); }' });
  await app.worker({ retryBase: '2h', retryCap: '1h' });
  const { runAt, error, maxAttempts, finishedAt } = await app.job(
    await app.add('fails'),
    'retrying',
    ({ status }) => status === 'retrying',
  );
  assert.ok(runAt - error.at >= 1_800_000 && runAt - error.at <= 3_600_000);
  assert.deepEqual([maxAttempts, finishedAt], [20, null]);
});

test('errors are matched in the child: by subclass, and with a second copy of the package', async (t) => {
  const app = project(t);
  for (const part of ['dist', 'package.json'])
    cpSync(join(ROOT, part), app.path(`node_modules/copy/${part}`), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), app.path('node_modules/copy/node_modules'));
  const classes = `import * as copy from 'copy';
    class Invalid extends Error {} class Worse extends Invalid {} class Hopeless extends copy.NoRetryError {}`;
  const run =
    'run({ kind }) { throw { worse: new Worse(), hopeless: new Hopeless(), other: new Error(), nothing: undefined }[kind]; }';
  app.write(
    'runners/a.ts',
    taskModule(`task({ no_retry_on: [Invalid], maxAttempts: 5, retryDelay: 0, ${run} })`, classes),
  );
  await app.worker();
  for (const [kind, attempts, type] of [
    ['worse', 1, 'Worse'],
    ['hopeless', 1, 'Hopeless'],
    ['other', 5, 'Error'],
    ['nothing', 5, 'Error'],
  ]) {
    const { status, attempt, error } = await app.run('a', { kind });
    assert.deepEqual([status, attempt, error.type], ['failed', attempts, type], kind);
  }
});

test('a payload that fails the schema or does not decode is a dead letter at once', async (t) => {
  const app = project(t);
  const schema = 'z.object({ n: z.number(), unit: z.string().default("m") })';
  app.write(
    'runners/a.ts',
    taskModule(`task({ payload: ${schema}, run: (payload) => payload })`, "import { z } from 'zod';"),
  );
  const torn = await app.add('a');
  await app.sql('update runner.unfinished_jobs set tiny_payload = $1', ['{"n":\n']);
  await app.worker();
  assert.deepEqual((await app.run('a', { n: 1 })).result, { n: 1, unit: 'm' });
  for (const [job, message] of [
    [await app.run('a', { n: 'one' }), /^payload\.n: .*number/],
    [await app.finished(torn), /not valid JSON/],
  ]) {
    assert.deepEqual(
      [job.status, job.attempt, job.error.cause, job.error.type],
      ['failed', 1, 'bad-payload', 'PayloadError'],
    );
    assert.match(job.error.message, message);
  }
});

test('a result that cannot be stored is a dead letter at once', async (t) => {
  const app = project(t, { big: "() => 'x'.repeat(17e6)", odd: '() => ({ rows: [new Map()] })' });
  await app.worker();
  for (const [task, message] of [
    ['big', /limit of 16 MB/],
    ['odd', /^result\.rows\[0\] is an instance of Map/],
  ]) {
    const { status, attempt, error } = await app.run(task);
    assert.deepEqual([status, attempt, error.cause, error.type], ['failed', 1, 'bad-result', 'ResultError']);
    assert.match(error.message, message);
  }
});

test('a job whose task no worker has ever had fails after the grace', async (t) => {
  const app = project(t);
  await app.worker({ unknownTaskGrace: '300ms', pollInterval: '20ms' });
  const later = await app.add('typo', {}, { delay: '1h' });
  const job = await app.run('typo');
  assert.deepEqual([job.status, job.error.cause, job.error.type], ['failed', 'unknown-task', 'UnknownTaskError']);
  assert.ok(job.finishedAt - job.createdAt >= 300);
  assert.equal((await app.queue.get(later)).status, 'pending');
});

test("a task that only an absent worker has waits unspent, while this worker's own jobs flow, until it is forgotten", async (t) => {
  const app = project(t, { mine: '() => 1' });
  app.write('other/theirs.js', 'export default () => 2;');
  await (await app.worker({ runners: app.path('other') })).stop();
  const theirs = await app.add('theirs');
  const worker = await app.worker({ unknownTaskGrace: 0 });
  assert.equal((await app.run('mine')).result, 1);
  await worker.idle();
  const { status, attempt } = await app.queue.get(theirs);
  assert.deepEqual([status, attempt], ['pending', 0]);
  assert.equal((await app.cli(['tasks', 'forget', 'theirs'])).exitCode, 0);
  assert.equal((await app.finished(theirs)).error.cause, 'unknown-task');
});

test('a payload with 70,000 faults is still an ordinary dead letter', async (t) => {
  const app = project(t);
  app.write('runners/a.js', taskModule('task({ payload: z.array(z.number()), run() {} })', "import { z } from 'zod';"));
  await app.worker();
  const { status, error } = await app.run('a', Array(70_000).fill('x'));
  assert.deepEqual([status, error.cause, error.message.length < 9000], ['failed', 'bad-payload', true]);
});

test('an outcome that the database refuses fails its own job, and holds up no other', async (t) => {
  const app = project(t, { echo: '(n) => n' });
  await app.queue.addMany(Array.from({ length: 200 }, (_, n) => ({ task: 'echo', payload: n })));
  await app.sql('alter table runner.finished_jobs add check (1 / (result::int - 150) < 9)');
  await app.worker({ concurrency: 4 });
  assert.equal((await app.drained()).completed, 199);
  const [{ payload, error }] = await app.queue.list({ status: 'dead' });
  assert.deepEqual([payload, error.cause], [150, 'bad-result']);
  assert.match(error.message, /division by zero/);
});
