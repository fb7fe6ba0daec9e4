import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { task, workflow } from 'pg-runner';
import { needsServer } from '../../support/needs.ts';
import { project, taskModule } from '../../support/project.ts';
import { SEED } from '../../support/property.ts';
import { proxy } from '../../support/proxy.ts';
import { isAlive, until } from '../../support/until.ts';

/** Notes its start and its end, outside the queue. */
const traced = (options) => `task({ ${options}, async run({ key = '', n, held, fail }, ctx) {
  note('trace', { key, n, change: 1, attempt: ctx.attempt, pid: process.pid });
  await (held ? gate(held) : sleep(n % 3));
  note('trace', { key, n, change: -1 });
  if (fail && ctx.attempt === 1) throw new Error('once');
} })`;

const jobsOf = (keys, extra = {}) => keys.map((key, n) => ({ task: 'a', key, payload: { key, n, ...extra } }));
const starts = (app) => app.notes('trace').filter(({ change }) => change > 0);

function mostAtOnce(trace, groupOf = (_) => '') {
  const running = {};
  return Math.max(...trace.map((entry) => (running[groupOf(entry)] = (running[groupOf(entry)] ?? 0) + entry.change)));
}

/** Has a job of each of these keys running at once. Quick jobs would overlap only by luck. */
async function runTogether(app, keys) {
  await app.queue.addMany(jobsOf(keys, { held: 'together', n: -1 }));
  await app.noted('trace', keys.length);
  app.open('together');
}

/** With no poll to fall back on. */
const workers = (app, count, options = {}) =>
  Promise.all(Array.from({ length: count }, () => app.worker({ concurrency: 3, pollInterval: '1h', ...options })));

test('a concurrency limit holds across workers and queues, and is used in full', async (t) => {
  const app = project(t, { a: traced('concurrency: 2, retryOnCrash: true') });
  await workers(app, 3);
  await runTogether(app, ['k', 'l']);
  await app.queue.addMany(Array.from({ length: 150 }, (_, n) => ({ task: 'a', payload: { n }, queue: `q${n % 3}` })));
  assert.equal((await app.drained()).completed, 152);
  assert.equal(mostAtOnce(app.notes('trace')), 2);
});

for (const limit of [1, 3]) {
  test(`a limit of ${limit} for each key holds through failures and cancels`, async (t) => {
    const app = project(t, { a: traced(`concurrency: { limit: ${limit}, perKey: true }, retryDelay: '5ms'`) });
    await workers(app, 3);
    await runTogether(app, ['l', ...Array(limit).fill('k')]);
    const job = fc.record({ key: fc.constantFrom('k', 'k', 'k', 'l', 'm', 'é', undefined), fate: fc.nat(9) });
    const plan = fc.sample(job, { seed: SEED, numRuns: 400 });
    const cancelled = [];
    for (let first = 0; first < plan.length; first += 40) {
      const batch = plan.slice(first, first + 40);
      const added = await app.queue.addMany(
        batch.map(({ key, fate }, i) => ({ task: 'a', key, payload: { key, n: first + i, fail: fate === 0 } })),
      );
      cancelled.push(...added.filter((_, i) => batch[i].fate === 1));
    }
    // Only those that wait, since a job that is killed notes no end.
    for (const { id } of cancelled.reverse()) {
      await app.sql(
        `select runner.cancel_unlocked_jobs(array[id]) from runner.jobs as job where id = $1 and 10 < (
           select count(*) from runner.jobs where status = 'pending' and options = job.options and id < $1
         )`,
        [id],
      );
    }
    const { completed, cancelled: gone } = await app.drained();
    assert.equal(completed + gone, 400 + limit + 1);
    assert.equal(
      mostAtOnce(app.notes('trace'), ({ key }) => key),
      limit,
    );
    assert.ok(mostAtOnce(app.notes('trace')) > limit);
    for (const key of limit === 1 ? ['k', 'l', 'm', 'é'] : []) {
      const order = starts(app)
        .filter((start) => start.key === key && start.attempt === 1)
        .map(({ n }) => n);
      assert.deepEqual(
        order,
        order.toSorted((a, b) => a - b),
      );
    }
  });
}

test('a key at its limit with a long backlog holds up no other, and its jobs are taken out of the way', async (t) => {
  const app = project(t, { a: traced('concurrency: { limit: 1, perKey: true }') });
  await app.queue.addMany(jobsOf(Array(12_000).fill('k'), { held: 'go' }));
  const behind = await app.add('a', { key: 'l', n: 0 }, { key: 'l' });
  await workers(app, 1, { pollInterval: '50ms' });
  assert.equal((await app.finished(behind)).key, 'l');
  await until(
    'its jobs have left the lane',
    async () => (await app.sql('select from runner.find_lanes()')).length === 0,
  );
  const [parked] = await app.queue.list({ key: 'k', limit: 1 });
  assert.deepEqual([parked.status, parked.runAt], ['pending', parked.createdAt]);
  assert.deepEqual(await app.queue.queues(), [
    { name: 'default', paused: false, due: 11_999, scheduled: 0, running: 1 },
  ]);
  app.open('go');
  await app.noted('trace', 100);
  assert.deepEqual(
    starts(app)
      .filter(({ key }) => key === 'k')
      .slice(0, 40)
      .map(({ n }) => n),
    [...Array(40).keys()],
  );
});

test("a key's jobs in a paused queue do not hold up its jobs in another", async (t) => {
  const app = project(t, { a: traced('concurrency: { limit: 1, perKey: true }') });
  await workers(app, 1);
  await app.add('a', { held: 'go' }, { key: 'k' });
  await app.noted('trace');
  const [first, second] = [
    await app.add('a', {}, { key: 'k', queue: 'x' }),
    await app.add('a', {}, { key: 'k', queue: 'y' }),
  ];
  await until(
    'both are parked',
    async () => (await app.sql('select from runner.jobs where run_at is null')).length === 2,
  );
  await app.queue.pause('x');
  app.open('go');
  await app.finished(second);
  await app.queue.resume('x');
  await app.finished(first);
});

for (const concurrency of ['1', '{ limit: 1, perKey: true }']) {
  test(`with concurrency ${concurrency}, a crash or a lost worker gives the slot back`, async (t) => {
    const app = project(t, { a: traced(`concurrency: ${concurrency}`) });
    const doomed = await app.workerProcess(['--concurrency', '2', '--lease', '1s']);
    const added = await app.queue.addMany(jobsOf(['k', 'k', 'k'], { held: 'go' }));
    process.kill((await app.noted('trace'))[0].pid, 'SIGKILL');
    await app.noted('trace', 2);
    await workers(app, 1, { lease: '1s' });
    process.kill(doomed.pid, 'SIGKILL');
    await app.noted('trace', 3);
    app.open('go');
    const ends = await Promise.all(added.map(({ id }) => app.finished(id)));
    assert.deepEqual(
      ends.map(({ error }) => error?.cause),
      ['crash', 'lost', undefined],
    );
  });
}

test('a worker that is cut off kills a limited job before another can take its slot', needsServer, async (t) => {
  const app = project(t, { a: traced('concurrency: 1') });
  const link = await proxy(t);
  await app.worker({ databaseUrl: link.url, lease: '2s', drain: 0 });
  await app.queue.addMany(jobsOf(['k', 'k'], { held: 'go' }));
  const [{ pid }] = await app.noted('trace');
  await workers(app, 1, { lease: '2s' });
  link.refusing = true;
  link.cutAll();
  await app.noted('trace', 2);
  assert.equal(isAlive(pid), false);
  link.refusing = false;
});

test('raising or removing a limit lets the jobs that it held back go', async (t) => {
  const app = project(t, { a: traced('concurrency: { limit: 1, perKey: true }') });
  const [worker] = await workers(app, 1, { concurrency: 4 });
  await app.queue.addMany(jobsOf(Array(6).fill('k'), { held: 'go' }));
  await app.noted('trace');
  for (const [options, running] of [
    ['concurrency: { limit: 2, perKey: true }', 2],
    ['maxAttempts: 1', 4],
  ]) {
    app.write('runners/a.js', taskModule(traced(options)));
    await worker.reload();
    assert.equal((await app.noted('trace', running)).length, running);
  }
  app.open('go');
  assert.equal((await app.drained()).completed, 6);
});

for (const perKey of [false, true]) {
  test(`a rate limit ${perKey ? 'for each key' : 'on a task'} holds in every window, across workers`, async (t) => {
    const app = project(t, { a: traced(`rateLimit: { limit: 5, per: '300ms', perKey: ${perKey} }`), other: '() => 1' });
    await workers(app, 3);
    await app.queue.addMany(jobsOf([...Array(22).fill('k'), ...Array(8).fill('l')]));
    await app.run('other');
    await app.drained();
    const jobs = (await app.queue.list({ task: 'a' })).toSorted((a, b) => a.startedAt - b.startedAt);
    for (const group of perKey ? ['k', 'l'].map((key) => jobs.filter((job) => job.key === key)) : [jobs]) {
      const gaps = group.slice(5).map((job, i) => job.startedAt - group[i].startedAt);
      assert.ok(Math.min(...gaps) >= 299, `${gaps}`);
    }
    assert.deepEqual(
      jobs.filter(({ runAt, createdAt }) => runAt - createdAt !== 0),
      [],
    );
  });
}

test('a key that has spent its rate holds up no other, and cancelling its next job strands none', async (t) => {
  const app = project(t, { a: traced("rateLimit: { limit: 2, per: '1h', perKey: true }, concurrency: 5") });
  await workers(app, 1);
  const added = await app.queue.addMany(
    jobsOf([...Array(300).fill('k'), ...Array.from({ length: 300 }, (_, i) => `k${i}`)]),
  );
  await until('the others have run', async () => (await app.queue.stats()).completed === 302);
  await app.queue.cancel(added[2].id);
  const inLane = () => app.sql("select id from runner.jobs where status = 'pending' and run_at > now() + '59 min'");
  assert.deepEqual(await until('the next takes its place', async () => (await inLane())[0]), { id: added[3].id });
  assert.equal(starts(app).length, 302);
});

test('a bad limit is refused with its cause', () => {
  const run = () => {};
  for (const [options, why] of [
    [{ concurrency: 0 }, /concurrency must be a whole number from 1/],
    [{ concurrency: '2' }, /concurrency must be a whole number/],
    [{ concurrency: { perKey: true } }, /concurrency\.limit must be/],
    [{ concurrency: { limit: 1, perkey: true } }, /nearest is "concurrency\.perKey"/],
    [{ rateLimit: 100 }, /rateLimit must be an object such as/],
    [{ rateLimit: { limit: 1 } }, /rateLimit\.per must be a duration/],
    [{ rateLimit: { limit: 1, per: 60 } }, /rateLimit\.per must be a duration with a unit/],
  ]) {
    assert.throws(() => task({ ...options, run }), why);
  }
  assert.throws(() => workflow({ concurrency: 1, run }), /takes no limit/);
});

test("a rate's window that is made shorter applies at once", async (t) => {
  const app = project(t, { a: traced("rateLimit: { limit: 1, per: '1d' }") });
  const [worker] = await workers(app, 1);
  await app.queue.addMany(jobsOf(Array(10).fill('k')));
  await app.noted('trace', 2);
  app.write('runners/a.js', taskModule(traced("rateLimit: { limit: 3, per: '50ms' }")));
  await worker.reload();
  assert.equal((await app.drained()).completed, 10);
});

test('what an old worker has parked goes on once it has left, in a deploy that removes the limit', async (t) => {
  const app = project(t, { a: traced("rateLimit: { limit: 1, per: '1h', perKey: true }") });
  const [old] = await workers(app, 1);
  app.write('runners/a.js', taskModule(traced('maxAttempts: 1')));
  await (await workers(app, 1))[0].stop();
  await app.queue.addMany(jobsOf(Array(10).fill('k')));
  await app.noted('trace', 2);
  await workers(app, 1);
  await old.stop();
  assert.equal((await app.drained()).completed, 10);
});

for (const options of ['concurrency: 1', 'concurrency: { limit: 1, perKey: true }']) {
  test(`two queues take turns under ${options}`, async (t) => {
    const app = project(t, { a: traced(options) });
    for (const queue of ['x', 'y'])
      await app.queue.addMany(Array(40).fill({ task: 'a', queue, payload: { key: queue } }));
    await workers(app, 1);
    await app.drained();
    const early = starts(app)
      .slice(0, 40)
      .filter(({ key }) => key === 'y').length;
    // A notice that comes late can give one of them a second turn.
    assert.ok(early >= 8 && early <= 32, `${early}`);
  });
}
