import assert from 'node:assert/strict';
import { test } from 'node:test';
import pg from 'pg';
import { JobNotFoundError, JobStateError, PayloadError, Queue, ResultTimeoutError, TaskFailedError } from 'pg-runner';
import { needsServer } from '../support/needs.ts';
import { DATABASE_URL, project } from '../support/project.ts';

const FAILS =
  "task({ maxAttempts: 2, retryDelay: 0, run() { if (!isOpen('mended')) throw new TypeError('broken'); return 'ok'; } })";

test('a new job has the documented shape', async (t) => {
  const { queue } = project(t);
  const payload = { address: 'Berlin' };
  const adding = queue.add('geocode', payload, { delay: '5m' });
  payload.address = 'changed after the call';
  const { createdAt, runAt, ...job } = await queue.get((await adding).id);
  assert.equal(runAt - createdAt, 300_000);
  assert.deepEqual(job, {
    ...{ id: '1', task: 'geocode', queue: 'default', priority: 0, status: 'pending', payload: { address: 'Berlin' } },
    ...{ result: null, error: null, errors: [], attempt: 0, retryCount: 0, maxAttempts: 20, parentId: null },
    ...{ startedAt: null, finishedAt: null, expiresAt: null, key: null, progress: null },
    ...{ debounceKey: null, waitingFor: [], usage: null },
  });
  assert.equal(await queue.get(2), null);
  await assert.rejects(queue.get('1 or true'), /id must be a job id/);
});

test(
  "a job added in the caller's transaction exists only if that commits, even on a pool of one",
  needsServer,
  async (t) => {
    const app = project(t, { a: '(payload) => payload' });
    const pool = new pg.Pool({ connectionString: DATABASE_URL, max: 1 });
    t.after(() => pool.end());
    const queue = new Queue({ pool, schema: app.schema });
    const client = await pool.connect();
    await client.query('begin');
    await queue.add('a', 'rolled back', { client });
    await client.query('rollback');

    await app.worker({ databaseUrl: undefined, pool, pollInterval: '1h' });
    await client.query('begin');
    const [{ id }] = await queue.addMany([{ task: 'a', payload: 'committed late' }], { client });
    // A younger job moves the worker's place in the lane past the uncommitted one.
    await app.run('a', 'younger');
    await client.query('commit');
    client.release();
    assert.equal(await queue.result(id), 'committed late');
    assert.deepEqual(
      (await queue.list()).map(({ payload }) => payload),
      ['younger', 'committed late'],
    );
    await queue.close();
    assert.equal((await pool.query('select 1')).rowCount, 1);
  },
);

test('addMany gives ids in order, with shared and own options, and is all or nothing', async (t) => {
  const { queue } = project(t);
  await assert.rejects(
    queue.addMany([{ task: 'a' }, { task: 'a', payload: { n: 1n } }]),
    (error) => error instanceof PayloadError && /^jobs\[1\]: payload\.n/.test(error.message),
  );
  await assert.rejects(
    queue.addMany([{ task: 'a', dealy: '1s' }]),
    /jobs\[0\]: Unknown option "dealy". The nearest is "delay"/,
  );
  assert.deepEqual([await queue.list(), await queue.addMany([])], [[], []]);

  const jobs = Array.from({ length: 50 }, (_, n) => ({
    task: `t${n % 3}`,
    payload: n,
    ...(n % 7 === 0 && { maxAttempts: 9 }),
  }));
  const added = await Promise.all((await queue.addMany(jobs, { maxAttempts: 4 })).map(({ id }) => queue.get(id)));
  assert.deepEqual(
    added.map(({ task, payload, maxAttempts }) => ({ task, payload, maxAttempts })),
    jobs.map((job) => ({ maxAttempts: 4, ...job })),
  );
});

test('many adds at once each get their own id, a bad one fails alone, and close waits for them', async (t) => {
  const app = project(t);
  const queue = new Queue({ databaseUrl: DATABASE_URL, schema: app.schema });
  const adding = Promise.allSettled(Array.from({ length: 500 }, (_, n) => queue.add('a', n === 7 ? Number.NaN : n)));
  await queue.close();
  const settled = await adding;
  const stored = new Map((await app.queue.list({ limit: 1000 })).map(({ id, payload }) => [id, payload]));
  assert.deepEqual(
    settled.map(({ value, reason }) => reason?.name ?? stored.get(value.id)),
    settled.map((_, n) => (n === 7 ? 'PayloadError' : n)),
  );
  await assert.rejects(queue.add('a'), /has been closed/);
});

test('result waits through retries, then gives the result or throws the rebuilt error', async (t) => {
  const app = project(t, {
    fails: FAILS,
    odd: 'task({ maxAttempts: 1, run() { throw new (class Odd extends Error {})("very"); } })',
  });
  const id = await app.add('fails');
  await assert.rejects(app.queue.result(id, { timeout: '20ms' }), ResultTimeoutError);
  await assert.rejects(app.queue.result('999'), JobNotFoundError);
  await app.worker();
  await assert.rejects(app.queue.result(id), (error) => error instanceof TypeError && error.stack.includes('fails.js'));
  await assert.rejects(
    app.queue.result(await app.add('odd')),
    (error) => error instanceof TaskFailedError && error.message === 'Odd: very',
  );
  app.open('mended');
  assert.equal(await app.queue.result(await app.add('fails'), { timeout: '30s' }), 'ok');
});

test('many waits at once each get their own result, whether it is empty, small or large', async (t) => {
  const app = project(t, { echo: '(payload) => payload' });
  const payloads = [null, '', 0, false, 'unfinished', { json: 1 }, 'x'.repeat(16_382), 'y'.repeat(16_383)];
  const added = await app.queue.addMany(payloads.map((payload) => ({ task: 'echo', payload })));
  const results = Promise.all(added.map(({ id }) => app.queue.result(id)));
  await app.worker();
  assert.deepEqual(await results, payloads);
});

test('list is newest first, filters, and pages', async (t) => {
  const app = project(t, { fails: FAILS, dies: '() => process.exit(1)', fine: '() => 1' });
  await app.queue.addMany(['fails', 'fine', 'dies', 'fine', 'fails'].map((task) => ({ task })));
  await app.worker();
  const stats = await app.drained();
  const ids = async (filter) => (await app.queue.list(filter)).map(({ id }) => id).join();
  assert.equal(await ids({ status: 'dead' }), '5,3,1');
  assert.equal(await ids({ status: 'dead', limit: 1, before: '5' }), '3');
  assert.equal(await ids({ task: 'fine' }), '4,2');
  assert.equal(await ids({ task: "fine' or true --" }), '');
  assert.deepEqual(stats, {
    pending: 0,
    running: 0,
    retrying: 0,
    waiting: 0,
    completed: 2,
    failed: 2,
    crashed: 1,
    cancelled: 0,
  });
  assert.equal((await app.queue.stats({ task: 'fine' })).failed, 0);
  await assert.rejects(app.queue.list({ status: 'done' }), /status must be one of/);
});

test('a manual retry resets the attempts and keeps the history', async (t) => {
  const app = project(t, { fails: FAILS, hangs: 'never' });
  await app.worker({ pollInterval: '1h' });
  const { id } = await app.run('fails');
  await app.queue.retry(id);
  const again = await app.finished(id);
  assert.deepEqual(
    again.errors.map(({ round, attempt }) => [round, attempt]),
    [
      [1, 1],
      [1, 2],
      [2, 1],
      [2, 2],
    ],
  );
  app.open('mended');
  assert.equal(await app.queue.retryAll({ task: 'fails' }), 1);
  assert.equal(await app.queue.result(id), 'ok');

  await assert.rejects(app.queue.retry(id), /is completed. Use force/);
  const at = new Date('2999-01-01T00:00:00Z');
  const { status, attempt, result, runAt, finishedAt, expiresAt } = await app.queue.retry(id, { force: true, at });
  assert.deepEqual([status, attempt, result, runAt, finishedAt, expiresAt], ['pending', 0, null, at, null, null]);
  await app.queue.retry(id);
  assert.equal(await app.queue.result(id), 'ok');
  const running = await app.add('hangs');
  await app.job(running, 'running', (job) => job.status === 'running');
  await assert.rejects(app.queue.retry(running, { force: true }), JobStateError);
  await assert.rejects(app.queue.retry('999'), JobNotFoundError);
});

test('retrying a job that waits for its next attempt brings it forward', async (t) => {
  const app = project(t, { fails: FAILS });
  await app.worker();
  const id = await app.add('fails', {}, { retryDelay: '1h' });
  await app.job(id, 'retrying', ({ status }) => status === 'retrying');
  app.open('mended');
  await app.queue.retry(id);
  const { status, attempt } = await app.finished(id);
  assert.deepEqual([status, attempt], ['completed', 2]);
});
