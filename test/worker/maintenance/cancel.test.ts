import assert from 'node:assert/strict';
import { test } from 'node:test';
import { JobCancelledError, JobNotFoundError } from 'pg-runner';
import { needsLinux } from '../../support/needs.ts';
import { project, taskModule } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

const HELD = "async ({ name = 'go' }, ctx) => { note('started', ctx.jobId); await gate(name); return name; }";

test('a job that waits is cancelled at once, is kept as a dead one is, and can be retried', async (t) => {
  const app = project(t, { a: "task({ errorTtl: '2h', run: () => 1 })" });
  await app.worker();
  const [own, given] = [
    await app.add('a', {}, { delay: '1h' }),
    await app.add('a', {}, { delay: '1h', errorTtl: null }),
  ];
  const { status, attempt, finishedAt, expiresAt } = await app.queue.cancel(own);
  assert.deepEqual([status, attempt, expiresAt - finishedAt], ['cancelled', 0, 2 * 3_600_000]);
  assert.equal((await app.queue.cancel(given)).expiresAt, null);
  await assert.rejects(app.queue.result(own), JobCancelledError);
  await assert.rejects(app.queue.cancel(own), /is cancelled. Only an unfinished job/);
  await assert.rejects(app.queue.cancel(999), JobNotFoundError);
  await app.queue.retry(own);
  assert.equal(await app.queue.result(own), 1);
});

for (const fresh of [false, true]) {
  test(
    `a ${fresh ? 'fresh' : 'reused'} child in a busy loop is gone when its job is cancelled`,
    needsLinux,
    async (t) => {
      const app = project(t, { held: HELD });
      const run =
        "() => { note('pids', [process.pid, spawn('sleep', ['60'], { detached: true }).pid]); console.log('last words'); for (;;); }";
      const before = "import { spawn } from 'node:child_process';";
      app.write('runners/spin.js', taskModule(`task({ fresh: ${fresh}, retryOnCrash: true, run: ${run} })`, before));
      await app.worker({ concurrency: 2, pollInterval: '1h' });
      const [id, bystander] = [await app.add('spin'), await app.add('held')];
      const [pids] = await app.noted('pids');
      assert.equal((await app.cli(['jobs', 'cancel', id])).exitCode, 0);
      const { status, attempt, error } = await app.finished(id);
      assert.deepEqual([status, attempt, error.cause, pids.some(isAlive)], ['cancelled', 1, 'cancelled', false]);
      app.open('go');
      assert.deepEqual((await app.finished(bystander)).errors, []);
      await until(
        'nothing is left of it',
        async () => (await app.sql('select from runner.cancellations')).length === 0,
      );
    },
  );
}

test("the task's signal aborts first", async (t) => {
  const app = project(t, {
    a: "(_, { signal }) => { signal.onabort = () => note('why', signal.reason.name); note('started'); return never(); }",
  });
  await app.worker({ killGrace: '1s' });
  const id = await app.add('a');
  await app.noted('started');
  assert.equal((await app.queue.cancel(id)).status, 'running');
  await app.finished(id);
  assert.deepEqual(app.notes('why'), ['JobCancelledError']);
});

for (const [ending, then] of [
  ['fails', "throw new Error('no')"],
  ['snoozes', 'ctx.snooze(0)'],
]) {
  test(`a job that ${ending} before its worker has heard of the cancel does not run again`, async (t) => {
    const app = project(t, {
      a: `task({ retryDelay: 0, async run(_, ctx) { note('started'); await gate('go'); ${then}; } })`,
    });
    await app.worker({ pollInterval: '1h' });
    const id = await app.add('a');
    await app.noted('started');
    await app.sql('insert into runner.cancellations select id, token from runner.jobs');
    app.open('go');
    assert.deepEqual([(await app.finished(id)).status, app.notes('started').length], ['cancelled', 1]);
  });
}

test('a job that is cancelled while its worker is dead is not rerun', async (t) => {
  const app = project(t, { a: `task({ retryOnCrash: true, run: ${HELD} })` });
  const doomed = await app.workerProcess(['--lease', '1s']);
  const id = await app.add('a');
  await app.noted('started');
  process.kill(doomed.pid, 'SIGKILL');
  await app.queue.cancel(id);
  await app.worker({ lease: '1s' });
  assert.deepEqual([(await app.finished(id)).status, app.notes('started').length], ['cancelled', 1]);
});

test('cancelling among quick jobs that are prefetched touches no other', async (t) => {
  const app = project(t, {
    a: 'task({ retryOnCrash: true, run: (n) => { for (const end = performance.now() + 0.3; performance.now() < end; ); } })',
  });
  await app.worker({ concurrency: 2 });
  await app.queue.addMany(Array.from({ length: 4000 }, (_, n) => ({ task: 'a', payload: n })));
  const asked = new Set();
  await until('all have ended', async () => {
    for (const { id } of await app.sql("select id from runner.jobs where status = 'running' and id % 50 = 0")) {
      await app.queue.cancel(id).then(
        () => asked.add(id),
        ({ name }) => assert.equal(name, 'JobStateError'),
      );
    }
    return (await app.sql('select from runner.jobs where finished_at is null limit 1')).length === 0;
  });
  const touched = await app.sql("select id, status from runner.jobs where status <> 'completed' or attempt <> 1");
  assert.ok(asked.size > 0);
  assert.deepEqual(
    touched.filter(({ id, status }) => status !== 'cancelled' || !asked.has(id)),
    [],
  );
});

test('cancelling a workflow cancels its unfinished steps, nested ones too, and a retry reruns only those', async (t) => {
  const app = project(t, {
    held: HELD,
    inner: "workflow({ run: (_, wf) => Promise.all([wf.run('held'), wf.run('held', {}, { queue: 'later' })]) })",
    outer: "workflow({ run: async (_, wf) => [await wf.run('held', { name: 'open' }), await wf.run('inner')] })",
  });
  app.open('open');
  await app.queue.pause('later');
  await app.worker({ concurrency: 2, pollInterval: '1h' });
  const id = await app.add('outer');
  await app.noted('started', 2);
  await app.queue.cancel(id);
  const { completed, cancelled } = await app.drained();
  assert.deepEqual([completed, cancelled], [1, 4]);
  app.open('go');
  await app.queue.resume('later');
  await app.queue.retry(id);
  assert.deepEqual([await app.queue.result(id), app.notes('started').length], [['open', ['go', 'go']], 4]);
});

test('a workflow that is cancelled while its own code runs starts no more steps', async (t) => {
  const app = project(t, {
    held: HELD,
    flow: "workflow({ async run(_, wf) { note('running'); await gate('go'); await wf.run('held'); } })",
  });
  await app.worker({ pollInterval: '1h' });
  const id = await app.add('flow');
  await app.noted('running');
  await app.sql('insert into runner.cancellations select id, token from runner.jobs');
  app.open('go');
  assert.deepEqual([(await app.finished(id)).status, await app.queue.list({ task: 'held' })], ['cancelled', []]);
});

for (const options of ['{}', "{ delay: '1h' }"]) {
  test(`a workflow ends when its step with ${options} is cancelled`, async (t) => {
    const app = project(t, { held: HELD, flow: `workflow({ run: (_, wf) => wf.run('held', {}, ${options}) })` });
    await app.worker({ pollInterval: '1h' });
    const id = await app.add('flow');
    const step = await until('the step exists', async () => (await app.queue.list({ task: 'held' }))[0]);
    await app.queue.cancel(step.id);
    const { status, error } = await app.finished(id);
    assert.equal(status, 'failed');
    assert.match(String(error), /StepFailedError.*cancelled/);
  });
}

test('jobs are cancelled in bulk by a filter', async (t) => {
  const app = project(t);
  await app.queue.addMany(Array.from({ length: 12_000 }, (_, n) => ({ task: 'a', key: n % 2 ? 'k' : 'l' })));
  assert.equal(await app.queue.cancelAll({ key: 'k' }), 6000);
  await assert.rejects(app.queue.cancelAll({ key: undefined }), /given a value or left out/);
  await assert.rejects(app.queue.cancelAll({ status: 'dead' }), /Only an unfinished job/);
  assert.equal((await app.cli(['jobs', 'cancel'])).exitCode, 2);
  assert.deepEqual(JSON.parse((await app.cli(['jobs', 'cancel', '--status', 'pending', '--json'])).stdout), {
    cancelled: 6000,
  });
});
