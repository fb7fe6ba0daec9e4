import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { task } from 'pg-runner';
import { TestQueue } from 'pg-runner/testing';
import { project } from '../support/project.ts';

const echo = (payload) => payload;
const results = (snapshots) => snapshots.map(({ result }) => result);

test('unique jobs, pauses and cancels work as in production', async () => {
  const q = new TestQueue({ tasks: { a: task({ concurrency: { limit: 1, perKey: true }, run: echo }) } });
  assert.deepEqual(await q.add('a', 1, { unique: true, key: 'k' }), await q.add('a', 1, { unique: true }));
  await q.cancel((await q.add('a', 2)).id);
  await q.add('a', 3, { queue: 'mail' });
  await q.pause('mail');
  assert.deepEqual(results(await q.processAll()), [1]);
  await q.resume('mail');
  assert.deepEqual(results(await q.processAll()), [3]);
});

test('a rate limit follows its clock', async () => {
  const q = new TestQueue({ tasks: { a: task({ rateLimit: { limit: 2, per: '1m', perKey: true }, run: echo }) } });
  await q.addMany([1, 2, 3, 4, 5, 6].map((payload) => ({ task: 'a', payload, key: payload < 6 ? 'k' : 'l' })));
  assert.deepEqual(results(await q.processAll()), [1, 2, 6]);
  assert.deepEqual(results(await q.processScheduled('50s')), []);
  assert.deepEqual(results(await q.processScheduled('30s')), [3, 4]);
  assert.deepEqual(results(await q.processScheduled('1h')), [5]);
});

test('schedules tick as its clock moves', async () => {
  const tasks = {
    hourly: task({ cron: { schedule: '0 * * * *', payload: 'hour' }, run: echo }),
    daily: task({ cron: { schedule: '30 2 * * *', timeZone: 'Asia/Tokyo', payload: 'day' }, run: echo }),
  };
  const q = new TestQueue({ tasks });
  assert.deepEqual(await q.processAll(), []);
  const ran = results([...(await q.processScheduled('36h')), ...(await q.processScheduled('12h'))]);
  assert.deepEqual([ran.length, ran.filter((result) => result === 'day').length], [50, 2]);
});

test('a snoozed job waits for the clock, and listeners and progress work', async () => {
  let runs = 0;
  const a = (_, ctx) => {
    ctx.progress(++runs);
    if (runs === 1) throw new Error('once');
    if (runs === 2) ctx.snooze('1h');
  };
  const events = [];
  const q = new TestQueue({ tasks: { a } });
  for (const name of ['retrying', 'completed']) q.on(name, ({ attempt }) => events.push([name, attempt]));
  await q.add('a');
  const states = (snapshots) => snapshots.map(({ status, progress }) => [status, progress]);
  assert.deepEqual(states(await q.processAll()), [
    ['retrying', 1],
    ['pending', 2],
  ]);
  assert.deepEqual(states(await q.processScheduled('1h')), [['completed', 3]]);
  assert.deepEqual(events, [
    ['retrying', 1],
    ['completed', 2],
  ]);
});

for (const isolate of [false, true]) {
  test(`a running job can be cancelled${isolate ? ' in its child' : ''}`, async (t) => {
    const app = project(t, { a: "() => { note('started'); return never(); }" });
    const q = new TestQueue({ runners: app.path('runners'), isolate });
    app.onEnd(() => q.close());
    const { id } = await q.add('a');
    const processing = q.processAll();
    await app.noted('started');
    await q.cancel(id);
    assert.deepEqual(
      (await processing).map(({ status, error }) => [status, error.type]),
      [['cancelled', 'JobCancelledError']],
    );
  });
}

test("a job's times are on the queue's clock, which stands still while a slow job runs", async () => {
  let calls = 0;
  const slow = task({ cron: '* * * * * *', run: () => sleep(calls++ === 0 ? 2100 : 0) });
  const q = new TestQueue({ tasks: { slow } });
  const times = (await q.processScheduled('5s')).map(({ finishedAt }) => finishedAt.getTime());
  assert.deepEqual(
    times.map((time) => time - times[0]),
    [0, 1000, 2000, 3000, 4000],
  );
});

test('the clock goes any distance ahead, is never behind the real one, and is set back by clear', async () => {
  const q = new TestQueue({ tasks: { echo } });
  await q.processScheduled(new Date(0));
  await q.add('echo', 'now', { runAt: new Date() });
  assert.deepEqual(results(await q.processAll()), ['now']);
  const far = new Date('2200-01-01T00:00:00Z');
  await q.add('echo', 'far', { runAt: far });
  assert.deepEqual(
    (await q.processScheduled(far)).map(({ startedAt }) => startedAt),
    [far],
  );
  await q.clear();
  assert.ok((await q.get((await q.add('echo')).id)).createdAt <= new Date());
});

for (const perKey of [false, true]) {
  test(`retries count towards a rate limit${perKey ? ' on a key' : ''}, whose starts come at exact times`, async () => {
    const run = (n, { attempt }) => (n === 1 && attempt === 1 ? assert.fail() : n);
    const q = new TestQueue({
      tasks: { a: task({ rateLimit: { limit: 1, per: '1d', perKey }, retryDelay: '9d', run }) },
    });
    await q.addMany([1, 2].map((payload) => ({ task: 'a', payload })));
    const snapshots = await q.processScheduled('2d');
    assert.deepEqual(
      snapshots.map(({ result, startedAt }) => [result, (startedAt - snapshots[0].startedAt) / 86_400_000]),
      [
        [null, 0],
        [2, 1],
        [1, 2],
      ],
    );
  });
}
