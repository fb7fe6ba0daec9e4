import assert from 'node:assert/strict';
import { test } from 'node:test';
import { project } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

const held = (options = '') => `task({ retryDelay: 0, ${options} async run(_, { attempt }) {
  note('pid', process.pid);
  if (attempt === 1) await gate('go');
  note('ended');
  return attempt;
} })`;

test("a killed worker's running jobs are lost, by its own options, and those merely queued are untouched", async (t) => {
  const app = project(t, { held: held(), safe: held('retryOnCrash: true,') });
  const dead = await app.workerProcess(['--lease', '1s', '--concurrency', '2', '--max-attempts', '7']);
  const [lost, rerun] = [await app.add('held'), await app.add('safe')];
  await app.noted('pid', 2);
  const queued = await app.add('held');
  process.kill(dead.pid, 'SIGKILL');
  await until('its children are gone', () => !app.notes('pid').some(isAlive));
  app.open('go');
  await app.worker({ lease: '1s', retryOnCrash: true });

  const { status, attempt, maxAttempts, error } = await app.finished(lost);
  assert.deepEqual(
    [status, attempt, maxAttempts, error.cause, error.type],
    ['crashed', 1, 7, 'lost', 'WorkerCrashedError'],
  );
  assert.equal(error.args.pid, dead.pid);
  assert.equal((await app.finished(rerun)).result, 2);
  assert.deepEqual((await app.finished(queued)).errors, []);
  await until('its row is gone', async () => (await app.sql('select from runner.workers')).length === 1);
});

test('a task that kills its worker runs exactly maxAttempts times, even when workers only run with --once', async (t) => {
  const app = project(t, {
    killer:
      "task({ retryOnCrash: true, maxAttempts: 3, retryDelay: 0, run() { note('ran'); process.kill(process.ppid, 'SIGKILL'); return never(); } })",
  });
  const id = await app.add('killer');
  const endings = [];
  for (const _ of [1, 2, 3, 4]) {
    const { signal, exitCode } = await app.cli(['start', '--once', '--lease', '500ms', '--concurrency', '1']);
    endings.push(signal ?? exitCode);
    await until(
      'its lease is over',
      async () => (await app.sql('select from runner.workers where expires_at > now()')).length === 0,
    );
  }
  assert.deepEqual(endings, ['SIGKILL', 'SIGKILL', 'SIGKILL', 0]);
  assert.deepEqual([(await app.queue.get(id)).status, app.notes('ran').length], ['crashed', 3]);
});

test('a task that blocks for three leases, with two workers running, runs once', async (t) => {
  const app = project(t, {
    blocks:
      "task({ retryOnCrash: true, run() { note('ran'); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6000); } })",
  });
  await Promise.all([app.worker({ lease: '2s' }), app.worker({ lease: '2s' })]);
  const { status, errors } = await app.run('blocks');
  assert.deepEqual([status, errors, app.notes('ran').length], ['completed', [], 1]);
});

async function stoppedPastItsLease(t) {
  const app = project(t, { held: held() });
  const stopped = await app.workerProcess(['--lease', '1s']);
  const id = await app.add('held');
  await app.noted('pid');
  process.kill(stopped.pid, 'SIGSTOP');
  const other = await app.worker({ lease: '1s' });
  return { app, other, reclaimed: await app.finished(id), resume: () => process.kill(stopped.pid, 'SIGCONT') };
}

test('an outcome that arrives after a reclaim changes no status, but is shown on the job', async (t) => {
  const { app, reclaimed, resume } = await stoppedPastItsLease(t);
  app.open('go');
  await app.noted('ended');
  resume();
  const job = await app.job(reclaimed.id, 'told of the late outcome', ({ error }) => error.lateOutcome);
  assert.deepEqual([job.status, job.result, job.finishedAt], ['crashed', null, reclaimed.finishedAt]);
  assert.deepEqual([job.error.lateOutcome.status, job.error.lateOutcome.result], ['completed', 1]);
  assert.match((await app.cli(['jobs', 'show', job.id])).stdout, /attempt 1 did complete/);
});

test('a worker that learns it was reclaimed kills its attempts, cannot touch a manual retry, and works on', async (t) => {
  const { app, other, reclaimed, resume } = await stoppedPastItsLease(t);
  // The same attempt number again, under a new token.
  await app.queue.retry(reclaimed.id);
  const [stale] = await app.noted('pid', 2);
  resume();
  await until('the stale attempt is killed', () => !isAlive(stale));
  app.open('go');
  const { status, errors } = await app.finished(reclaimed.id);
  assert.deepEqual([status, errors.length], ['completed', 1]);
  await other.stop();
  assert.equal((await app.run('held')).status, 'completed');
});
