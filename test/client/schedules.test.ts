import assert from 'node:assert/strict';
import { test } from 'node:test';
import { task } from 'pg-runner';
import { TestQueue } from 'pg-runner/testing';
import { needsServer } from '../support/needs.ts';
import { project } from '../support/project.ts';
import { begin } from '../support/transaction.ts';
import { until } from '../support/until.ts';

const echo = (payload) => payload;
const makeDue = (app) =>
  app.sql("update runner.schedules set next_at = now() - interval '5 years' where not is_module");

test('a schedule ticks in its time zone with its options, outlives dead jobs, and lasts until it is removed', async () => {
  const q = new TestQueue({ tasks: { a: () => Promise.reject(new Error('no')) } });
  const options = { queue: 'reports', key: 'acme', maxAttempts: 1 };
  await q.schedule('acme', { task: 'a', cron: '0 7 * * *', timeZone: 'Asia/Tokyo', payload: { id: 7 }, ...options });
  const ran = await q.processScheduled('3d');
  assert.deepEqual(
    ran.map(({ status, payload, queue, key, createdAt }) => [status, payload, queue, key, createdAt.getUTCHours()]),
    Array(3).fill(['failed', { id: 7 }, 'reports', 'acme', 22]),
  );
  assert.deepEqual([await q.unschedule('acme'), await q.unschedule('acme')], [true, false]);
  assert.deepEqual(await q.processScheduled('3d'), []);
});

test('three running workers hear of a new schedule, and make one job for each tick', async (t) => {
  const app = project(t, { a: '() => 1' });
  await Promise.all([1, 2, 3].map(() => app.worker({ pollInterval: '1h' })));
  await app.queue.schedule('s', { task: 'a', cron: '* * * * * *' });
  await until('four have run', async () => (await app.queue.stats()).completed >= 4, 20_000);
  const jobs = await app.queue.list();
  assert.equal(new Set(jobs.map(({ createdAt }) => Math.floor(createdAt / 1000))).size, jobs.length);
});

test('giving it again changes nothing, and no replacement drops a tick that is due', async (t) => {
  const app = project(t, { a: '(payload) => payload' });
  const once = async () => {
    await app.cli(['start', '--once']);
    return (await app.queue.list()).map(({ result }) => result);
  };
  const yearly = { task: 'a', cron: '@yearly', payload: 1 };
  await app.queue.schedule('s', yearly);
  const before = await app.sql('select * from runner.schedules');
  await app.queue.schedule('s', yearly);
  assert.deepEqual(await app.sql('select * from runner.schedules'), before);

  await makeDue(app);
  await app.queue.schedule('s', yearly);
  await app.queue.schedule('s', { task: 'a', cron: '0 0 29 2 *', payload: 2 });
  assert.deepEqual(await once(), [2]);
  assert.deepEqual(await once(), [2]);
  assert.match((await app.queue.schedules())[0].nextAt.toJSON(), /-02-29T00:00/);
});

test('thousands that are due at once each get one job, from two workers', async (t) => {
  const app = project(t, { a: 'task({ retryOnCrash: true, run() {} })' });
  await app.queue.schedule('0', { task: 'a', cron: '@yearly', payload: 0 });
  await app.sql(`insert into runner.schedules (name, payload, is_module, task, signature, envelope, ticked_at)
    select n, n, false, task, signature, envelope, ticked_at from runner.schedules, generate_series(1, 2499) as n`);
  await makeDue(app);
  await Promise.all([app.worker(), app.worker()]);
  await until(
    'none is due',
    async () => (await app.sql('select from runner.schedules where next_at < now()')).length === 0,
  );
  assert.deepEqual(await app.sql('select count(*), count(distinct payload) as different from runner.jobs'), [
    { count: '2500', different: '2500' },
  ]);
});

test('a tick whose unique key an open transaction holds waits, and holds up nothing else', needsServer, async (t) => {
  const app = project(t, { a: '(payload) => payload' });
  for (const name of ['held', 'free'])
    await app.queue.schedule(name, { task: 'a', cron: '@yearly', payload: name, unique: name });
  const client = await begin(app);
  await app.add('a', 'undone', { unique: 'held', client });
  await makeDue(app);
  await app.worker();
  const newest = async () => (await app.queue.list())[0]?.result;
  await until('the other has run', async () => (await newest()) === 'free');
  await client.query('rollback');
  await until('it has run', async () => (await newest()) === 'held');
});

test('one that this worker cannot read holds up no other', async (t) => {
  const app = project(t, { a: '(payload) => payload' });
  for (const name of ['new', 'old']) await app.queue.schedule(name, { task: 'a', cron: '@yearly', payload: name });
  await app.sql("update runner.schedules set signature = '@yearly Mars/Olympus' where name = 'new'");
  await makeDue(app);
  await app.worker();
  await until('the other has run', async () => (await app.queue.list())[0]?.result === 'old');
  assert.match(JSON.stringify(app.logs), /The schedule ..new.. has a time zone/);
});

test("the list pages through both kinds, and a module's schedule and one of its name leave each other alone", async (t) => {
  const app = project(t, { a: "task({ cron: { schedule: '@daily', payload: 'own' }, run() {} })", b: '() => 1' });
  for (const name of ['a', 'b', 'c'])
    await app.queue.schedule(name, { task: 'b', cron: '@yearly', timeZone: 'europe/berlin' });
  await app.worker();
  await (await app.worker()).stop();
  const pages = [];
  await until('the module has its schedule', async () => (await app.queue.schedules()).length === 4);
  for (let page = await app.queue.schedules({ limit: 1 }); page[0]; ) {
    pages.push([page[0].name, page[0].source, page[0].timeZone, page[0].payload]);
    page = await app.queue.schedules({ limit: 1, after: page[0].cursor });
  }
  const stored = (name) => [name, 'queue', 'Europe/Berlin', {}];
  assert.deepEqual(pages, [stored('a'), ['a', 'module', 'UTC', 'own'], stored('b'), stored('c')]);
  await app.queue.unschedule('a');
  assert.deepEqual(
    (await app.queue.schedules({ task: 'a' })).map(({ source }) => source),
    ['module'],
  );
});

test('a bad schedule is refused when it is given', async () => {
  const q = new TestQueue({ tasks: { a: task({ run: echo }) } });
  for (const [change, message] of [
    [{ cron: '61 * * * *' }, /cron must be a cron expression/],
    [{ cron: '0 0 30 2 *' }, /No date fits it/],
    [{ cron: '0 0 0 1 1 * 2020' }, /No date fits it/],
    [{ cron: undefined }, /cron must be/],
    [{ timeZone: 'Berlin' }, /timeZone must be a time zone/],
    [{ task: undefined }, /task must be a name/],
    [{ runAt: new Date() }, /takes no time to run at/],
    [{ payload: 'x'.repeat(70_000) }, /at most 64 KB/],
    [{ priorty: 1 }, /nearest is "priority"/],
  ])
    await assert.rejects(q.schedule('s', { task: 'a', cron: '@daily', ...change }), message);
  assert.deepEqual(await q.schedules(), []);
});

test('runner schedules adds, lists and removes them', async (t) => {
  const app = project(t);
  const flags = ['--cron', '0 7 * * *', '--time-zone', 'Asia/Tokyo', '--queue', 'reports'];
  assert.match(
    (await app.cli(['schedules', 'add', 'acme', 'report', '{"id": 7}', ...flags])).stderr,
    /next tick is at .*T22:00/,
  );
  assert.match((await app.cli(['schedules'])).stdout, /acme +queue +report +0 7 \* \* \* +Asia\/Tokyo/);
  const [{ payload, queue }] = JSON.parse((await app.cli(['schedules', '--json'])).stdout);
  assert.deepEqual([payload, queue], [{ id: 7 }, 'reports']);
  assert.match((await app.cli(['schedules', 'add', 'acme', 'report'])).stderr, /--cron must be/);
  const removals = [await app.cli(['schedules', 'remove', 'acme']), await app.cli(['schedules', 'remove', 'acme'])];
  assert.deepEqual(
    removals.map(({ exitCode }) => exitCode),
    [0, 1],
  );
});
