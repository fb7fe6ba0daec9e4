import assert from 'node:assert/strict';
import { test } from 'node:test';
import { task } from 'pg-runner';
import { TestQueue } from 'pg-runner/testing';
import { claimFrom, databaseOf, end } from '../../store/store.ts';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const dying = (run, options = '') => `task({ onDead: 'alert', maxAttempts: 2, retryDelay: 0, ${options} run: ${run} })`;
const alerts = (app) => app.queue.list({ task: 'alert' });

test('a job that dies of an error, a timeout or a crash adds one job that says so', async (t) => {
  const app = project(t, {
    error: dying("() => { throw new RangeError('too far'); }"),
    timeout: dying('() => { for (;;); }', "timeout: '50ms',"),
    crash: dying('() => process.exit(3)'),
    alert: '(letter) => letter',
  });
  await app.worker();
  for (const [name, type] of [
    ['error', 'RangeError'],
    ['timeout', 'TaskTimeoutError'],
    ['crash', 'WorkerCrashedError'],
  ]) {
    const dead = await app.run(name, { n: 1 }, { key: 'acme', queue: 'mail' });
    const [alert, ...more] = (await alerts(app)).filter(({ parentId }) => parentId === dead.id);
    const { error, ...letter } = await app.queue.result(alert.id);
    assert.deepEqual(
      [letter, alert.queue, more],
      [{ id: dead.id, task: name, key: 'acme', payload: { n: 1 } }, 'mail', []],
    );
    assert.deepEqual(
      [error.type, error.cause, error.attempt, error.message],
      [type, name, dead.attempt, dead.error.message],
    );
  }
});

test('so does one whose worker is lost, and one that is cancelled does not', async (t) => {
  const app = project(t, { hangs: dying("() => (note('started'), never())"), alert: '({ error }) => error.cause' });
  const victim = await app.workerProcess(['--lease', '1s']);
  const cancelled = await app.add('hangs');
  await app.noted('started');
  await app.queue.cancel(cancelled);
  await app.add('hangs');
  await app.noted('started', 2);
  process.kill(victim.pid, 'SIGKILL');
  await Promise.all([app.worker({ lease: '1s' }), app.worker({ lease: '1s' })]);
  await until('it has run', async () => (await alerts(app))[0]?.result === 'lost');
  assert.equal((await alerts(app)).length, 1);
});

test('settling a death twice adds one job', async (t) => {
  const app = project(t);
  await app.add('a');
  const database = databaseOf(app);
  const jobs = (await (await claimFrom(database))({ slots: 1 })).map((job) => ({
    ...job,
    options: { onDead: 'alert' },
  }));
  const error = { type: 'Error', message: '\0', module: null, args: {}, stack: null, causedBy: [] };
  for (const _ of [1, 2]) await end(database, jobs, { kind: 'failed', failure: { cause: 'bad-result', error } });
  assert.deepEqual(
    (await alerts(app)).map(({ payload }) => payload.error.message),
    ['\0'],
  );
});

test('a payload that would not fit is left out, and the job adds no further one when it dies', async () => {
  const fails = task({ onDead: 'fails', maxAttempts: 1, run: () => Promise.reject(new Error('no')) });
  const q = new TestQueue({ tasks: { fails } });
  const deep = Array.from({ length: 199 }).reduce((inner) => [inner], []);
  for (const payload of [deep, 'x'.repeat(16 * 1024 * 1024 - 10)]) {
    const { id } = await q.add('fails', payload);
    const [, hook, ...more] = await q.processAll();
    assert.deepEqual(
      [hook.payload.id, hook.payload.payload, hook.payload.truncated, hook.status, more],
      [id, null, true, 'failed', []],
    );
  }
});
