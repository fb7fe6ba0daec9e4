import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { test } from 'node:test';
import { project, taskModule } from '../../support/project.ts';
import { until } from '../../support/until.ts';

const LIMITED = "rateLimit: { limit: 1, per: '1h', perKey: true },";
const EVERY_SECOND = "cron: '* * * * * *',";

/** Starts a worker with its own copy of the task, and waits until the database knows that. */
async function deploy(app, folder, options, settings = {}) {
  const write = (given) => app.write(`${folder}/a.js`, taskModule(`task({ ${given} run() {} })`));
  write(options);
  app.write(`${folder}/${folder}.js`, taskModule('() => {}'));
  const worker = await app.worker({ runners: app.path(folder), ...settings });
  await until(
    'it is announced',
    async () => (await app.sql("select from runner.workers where policies ?& array['a', $1]", [folder])).length,
  );
  return { worker, write };
}

for (const [how, startsLast, leave] of [
  ['started last and has stopped', true, ({ worker }) => worker.stop()],
  [
    'has reloaded without the limit',
    false,
    ({ worker, write }) => Promise.resolve(write('')).then(() => worker.reload()),
  ],
  [
    'has reloaded without the task',
    true,
    ({ worker }, app) => Promise.resolve(rmSync(app.path('v1/a.js'))).then(() => worker.reload()),
  ],
]) {
  test(`jobs that an old worker parked go on once it ${how}`, async (t) => {
    const app = project(t);
    const first = startsLast ? undefined : await deploy(app, 'v1', LIMITED);
    // It has the task, but serves another queue, so that only the old worker meets these jobs.
    await deploy(app, 'v2', '', { queues: ['elsewhere'] });
    const old = first ?? (await deploy(app, 'v1', LIMITED));
    await app.queue.addMany(Array(20).fill({ task: 'a', key: 'k' }));
    const parked = async () => (await app.sql('select from runner.jobs where parked_at is not null')).length;
    await until('they are parked', async () => (await parked()) === 19);
    await leave(old, app);
    await until('none is parked', async () => (await parked()) === 0, 10_000);
  });
}

test("a task's stored policy is that of a worker which is still alive", async (t) => {
  const app = project(t);
  await deploy(app, 'v1', EVERY_SECOND);
  await (await deploy(app, 'v2', '')).worker.stop();
  assert.deepEqual(await app.sql("select policy ? 'cron' as kept from runner.tasks where name = 'a'"), [
    { kept: true },
  ]);
});

test('a schedule loses no tick to workers that start beside it with another schedule, or with none', async (t) => {
  const app = project(t);
  await deploy(app, 'v1', EVERY_SECOND);
  const seconds = async () =>
    (await app.queue.list({ task: 'a' })).map(({ createdAt }) => Math.floor(createdAt / 1000));
  await until('it has ticked', async () => (await seconds()).length);
  await app.sql(`create table runner.deleted (task text);
    create function runner.note() returns trigger language plpgsql as $$
      begin insert into runner.deleted values (old.task); return old; end $$;
    create trigger noted after delete on runner.schedules for each row execute function runner.note()`);
  await deploy(app, 'v2', '');
  await deploy(app, 'v3', "cron: '@yearly',");
  const before = (await seconds()).length;
  await until('it has ticked twice more', async () => (await seconds()).length >= before + 2);
  assert.deepEqual(await app.sql('select * from runner.deleted'), []);
  assert.equal(new Set(await seconds()).size, (await seconds()).length);
});

test('a new schedule counts from its start while the old one lives, and takes over once that has gone', async (t) => {
  const app = project(t);
  const old = await deploy(app, 'v1', "cron: '@yearly',");
  await until(
    'it is stored',
    async () => (await app.sql("update runner.schedules set ticked_at = '2000-01-01' returning 1")).length,
  );
  const next = await deploy(app, 'v2', "cron: '0 0 29 2 *',");
  await next.worker.idle();
  assert.deepEqual(await app.queue.list({ task: 'a' }), []);
  await old.worker.stop();
  await (await deploy(app, 'v3', "cron: '0 0 29 2 *',")).worker.idle();
  assert.deepEqual(await app.sql('select signature from runner.schedules'), [{ signature: '0 0 29 2 * UTC' }]);
  assert.deepEqual(await app.queue.list({ task: 'a' }), []);
});
