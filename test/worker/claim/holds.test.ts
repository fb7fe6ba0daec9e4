import assert from 'node:assert/strict';
import { test } from 'node:test';
import { task } from 'pg-runner';
import { TestQueue } from 'pg-runner/testing';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const completed = (snapshots) => snapshots.filter(({ status }) => status === 'completed').map(({ payload }) => payload);

for (const [limits, meanwhile] of [
  [{ concurrency: 2 }, []],
  [{ rateLimit: { limit: 100, per: '1s' }, concurrency: { limit: 1, perKey: true } }, []],
  [{ concurrency: { limit: 2, perKey: true } }, ['b1', 'b2']],
  [{ rateLimit: { limit: 100, per: '1s', perKey: true } }, ['b1', 'b2']],
]) {
  test(`under ${JSON.stringify(limits)}, a snooze with all holds back ${meanwhile.length ? 'its key' : 'the task'}`, async () => {
    let runs = 0;
    const q = new TestQueue({
      tasks: { api: task({ ...limits, run: (_, ctx) => void (runs++ || ctx.snooze('10m', { all: true })) }) },
    });
    const add = (...names) => q.addMany(names.map((name) => ({ task: 'api', payload: name, key: name[0] })));
    await add('a1', 'a2', 'b1');
    const before = completed(await q.processScheduled('5m'));
    await add('a3', 'b2');
    before.push(...completed(await q.processScheduled('4m')));
    assert.deepEqual(before, meanwhile);
    assert.equal(completed(await q.processScheduled('2m')).length, 5 - meanwhile.length);
  });
}

for (const perKey of [false, true]) {
  test(`a retry of a job that is held back lifts the hold on its ${perKey ? 'key' : 'task'}`, async () => {
    let runs = 0;
    const run = (_, ctx) => void (runs++ || ctx.snooze('100d', { all: true }));
    const q = new TestQueue({ tasks: { api: task({ concurrency: { limit: 1, perKey }, run }) } });
    const [{ id }] = await q.addMany([1, 2, 3].map((payload) => ({ task: 'api', payload, key: 'a' })));
    assert.deepEqual(completed(await q.processScheduled('1h')), []);
    await q.retry(id);
    assert.deepEqual(completed(await q.processAll()), [2, 3, 1]);
  });
}

test('a hold binds every worker, ends by itself, and is pruned', async (t) => {
  const run =
    "(first, ctx) => { if (first && !isOpen('again')) ctx.snooze('2s', { all: true }); return [ctx.key, ctx.queue]; }";
  const app = project(t, { api: `task({ concurrency: { limit: 5, perKey: true }, run: ${run} })` });
  await Promise.all([app.worker(), app.worker()]);
  await app.add('api', true, { key: 'a' });
  const { until: end } = await until('it holds', async () => (await app.sql('select * from runner.holds'))[0]);
  app.open('again');
  const { startedAt, result } = await app.run('api', false, { key: 'a', queue: 'other' });
  assert.ok(startedAt >= end);
  assert.deepEqual(result, ['a', 'other']);
  await until('it is pruned', async () => (await app.sql('select from runner.holds')).length === 0);
});

test('in a task with no limit, it is an error that says so', async () => {
  const q = new TestQueue({ tasks: { api: (_, ctx) => ctx.snooze('1m', { all: true }) } });
  await q.add('api');
  assert.match((await q.processNext()).error.message, /needs a task that has a concurrency or a rateLimit/);
});

test('a retry runs a delayed job now, or moves it, and one that is due keeps its place', async () => {
  const q = new TestQueue({ tasks: { a: (n) => n } });
  const [first, , delayed, moved] = await q.addMany(
    [1, 2, 3, 4].map((n) => ({ task: 'a', payload: n, ...(n === 3 && { delay: '1d' }) })),
  );
  for (const { id } of [delayed, first]) await q.retry(id);
  await q.retry(moved.id, { at: '1h' });
  assert.deepEqual(completed(await q.processAll()), [1, 2, 3]);
  assert.deepEqual(completed(await q.processScheduled('61m')), [4]);
});
