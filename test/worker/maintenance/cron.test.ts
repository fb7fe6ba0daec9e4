import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { test } from 'node:test';
import { task } from 'pg-runner';
import { cron, nextTick } from '../../../dist/job/options/cron.js';
import { project, taskModule } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const scheduled = (given) => `task({ cron: ${JSON.stringify(given)}, run: (payload) => payload })`;
const EVERY_SECOND = '* * * * * *';

/** The ticks that a worker makes when it looks once a minute, as it does after each. */
function ticks(schedule, from, hours) {
  const checked = cron({ schedule, timeZone: 'America/New_York' }, 'cron');
  const made = [];
  for (let at = Date.parse(from), tickedAt = at; at < Date.parse(from) + hours * 3_600_000; at += 60_000) {
    if (nextTick(checked, tickedAt) > at) continue;
    made.push(new Date(at).toJSON().slice(11, 16));
    tickedAt = at + 3;
  }
  return made;
}

test('a skipped or repeated time of day ticks once, and a half-hourly schedule ticks through the repeated hour', () => {
  assert.deepEqual(ticks('30 2 * * *', '2027-03-14T05:00Z', 4), ['07:00']);
  assert.deepEqual(ticks('30 1 * * *', '2027-11-07T04:00Z', 4), ['05:30']);
  assert.deepEqual(ticks('*/30 * * * *', '2027-11-07T04:50Z', 2.5), ['05:00', '05:30', '06:00', '06:30', '07:00']);
});

test('three workers make one job for each tick, with its payload and queue', async (t) => {
  const app = project(t, { a: scheduled({ schedule: EVERY_SECOND, payload: { text: '\0' }, queue: 'timed' }) });
  await Promise.all([1, 2, 3].map(() => app.worker({ pollInterval: '1h' })));
  const jobs = await until('four have run', async () => {
    const found = await app.queue.list({ status: 'completed' });
    return found.length >= 4 && found;
  });
  assert.equal(new Set(jobs.map(({ createdAt }) => Math.floor(createdAt / 1000))).size, jobs.length);
  assert.deepEqual([jobs[0].result, jobs[0].queue], [{ text: '\0' }, 'timed']);
});

test('after downtime one job stands for the missed ticks, but not for a schedule that is new or has changed', async (t) => {
  const app = project(t, { a: scheduled('@yearly') });
  const once = async () => {
    await Promise.all([1, 2, 3].map(() => app.cli(['start', '--once', '--concurrency', '1'])));
    return (await app.queue.stats()).completed;
  };
  const downtime = () => app.sql("update runner.schedules set ticked_at = ticked_at - interval '5 years'");
  assert.equal(await once(), 0);
  await downtime();
  assert.equal(await once(), 1);
  await downtime();
  app.write('runners/a.js', taskModule(scheduled('0 0 1 7 *')));
  assert.equal(await once(), 1);
});

test('taking the schedule out of its module, or the module away, stops it', async (t) => {
  const app = project(t, { a: scheduled(EVERY_SECOND), b: scheduled(EVERY_SECOND), clock: scheduled(EVERY_SECOND) });
  const worker = await app.worker();
  const count = async (name) => (await app.queue.list({ task: name })).length;
  const tick = async () => {
    const before = await count('clock');
    await until('the clock ticks', async () => (await count('clock')) > before);
  };
  await until('both have ticked', async () => (await count('a')) && (await count('b')));
  app.write('runners/a.js', taskModule('() => 1'));
  rmSync(app.path('runners/b.js'));
  await worker.reload();
  await tick();
  const counts = [await count('a'), await count('b')];
  await tick();
  await tick();
  assert.deepEqual([await count('a'), await count('b')], counts);
});

test('a bad expression or time zone is refused with its cause', () => {
  for (const [given, why] of [
    ['61 * * * *', /cron must be a cron expression.*minute: 61/],
    ['* * *', /five, six, or seven/],
    ['0 0 30 2 *', /No date fits it/],
    ['2030-01-01T00:00:00', /must be a cron expression/],
    ['', /must be a cron expression/],
    [5, /must be a cron expression/],
    [{ timeZone: 'UTC' }, /cron\.schedule must be/],
    [{ schedule: '@daily', timeZone: 'Europe/Berln' }, /cron\.timeZone must be a time zone.*Berln/],
    [{ schedule: '@daily', timezone: 'UTC' }, /nearest is "cron\.timeZone"/],
    [{ schedule: '@daily', payload: { n: 1n } }, /payload\.n/],
  ]) {
    assert.throws(() => task({ cron: given, run() {} }), why);
  }
});
