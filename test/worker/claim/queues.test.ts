import assert from 'node:assert/strict';
import { test } from 'node:test';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const many = (count, job) => Array.from({ length: count }, () => job);

for (const [concurrency, retryOnCrash] of [
  [1, false],
  [4, false],
  [2, true],
]) {
  test(`at concurrency ${concurrency}, a busy queue${retryOnCrash ? ' that is prefetched' : ''} does not starve the others`, async (t) => {
    const app = project(t, { busy: `task({ retryOnCrash: ${retryOnCrash}, run() {} })`, other: '() => {}' });
    await app.queue.addMany(many(20_000, { task: 'busy', queue: 'bulk', priority: -5 }));
    const added = await app.queue.addMany(
      ['a', 'b', 'c', 'd', 'e'].flatMap((queue) => many(10, { task: 'other', queue })),
    );
    await app.worker({ concurrency, logLevel: 'silent' });
    const ends = await Promise.all(added.map(({ id }) => app.finished(id)));
    const last = new Date(Math.max(...ends.map(({ startedAt }) => startedAt)));
    const [{ count }] = await app.sql("select count(*) from runner.jobs where task = 'busy' and started_at < $1", [
      last,
    ]);
    assert.ok(count < 10_000, count);
  });
}

test('a paused queue starts nothing on any worker, and resuming needs no poll', async (t) => {
  const app = project(t, { a: "async ({ held }) => { note('started'); if (held) await gate('go'); }" });
  await Promise.all([1, 2].map(() => app.worker({ pollInterval: '1h' })));
  const running = await app.add('a', { held: true }, { queue: 'mail' });
  await app.noted('started');
  assert.equal((await app.cli(['queues', 'pause', 'mail'])).exitCode, 0);
  const waiting = await app.add('a', {}, { queue: 'mail' });
  await app.add('a', {}, { queue: 'mail', delay: '1h' });
  assert.deepEqual(JSON.parse((await app.cli(['queues', '--json'])).stdout), [
    { name: 'mail', paused: true, due: 1, scheduled: 1, running: 1 },
  ]);
  app.open('go');
  await app.finished(running);
  await app.run('a');
  assert.equal((await app.cli(['start', '--once'])).exitCode, 0);
  assert.equal((await app.queue.get(waiting)).status, 'pending');
  assert.match((await app.cli(['queues', 'resume', 'mial'])).stderr, /was not paused/);
  await app.cli(['queues', 'resume', 'mail']);
  await app.finished(waiting);
});

test('a pause hands back the jobs that were prefetched, unspent', async (t) => {
  const app = project(t, {
    a: 'task({ retryOnCrash: true, run() { for (const end = performance.now() + 0.5; performance.now() < end; ); } })',
  });
  await app.queue.addMany(many(20_000, { task: 'a' }));
  await app.worker({ logLevel: 'silent' });
  await until('some are prefetched', async () => (await app.queue.stats()).running > 5);
  await app.queue.pause();
  await until('none is held', async () => (await app.queue.stats()).running === 0);
  assert.ok((await app.queue.stats()).pending > 10_000);
  assert.deepEqual(await app.sql("select from runner.jobs where status = 'pending' and attempt > 0"), []);
});

test('a delayed job starts when it is due, and not before, with no poll', async (t) => {
  const app = project(t, { a: '() => {}' });
  await app.worker({ pollInterval: '1h' });
  await app.add('a', {}, { delay: '1h' });
  for (const options of [{ delay: '300ms' }, { runAt: new Date(Date.now() + 1000) }]) {
    const { runAt, startedAt, createdAt } = await app.run('a', {}, options);
    assert.ok(startedAt >= runAt && (options.runAt || runAt - createdAt === 300));
  }
});

test('a queue of slow jobs leaves another its share of the slots', async (t) => {
  const app = project(t, { slow: "() => gate('go')", quick: '() => {}' });
  await app.queue.addMany([...many(10, { task: 'slow', queue: 'a' }), ...many(200, { task: 'quick', queue: 'b' })]);
  await app.queue.pause('a');
  await app.queue.pause('b');
  await app.worker({ concurrency: 4, pollInterval: '1h' });
  await app.sql(`delete from runner.paused_queues; select runner.announce('{"resumed": true}')`);
  await until('the quick ones are done', async () => (await app.queue.stats()).completed === 200);
});
