import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { needsServer } from '../../support/needs.ts';
import { startPostgres } from '../../support/postgres.ts';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';
import { connect } from '../schema/next-release.ts';
import { claimFrom, databaseOf, end } from '../store.ts';

test(
  'cancelling and retrying workflows whose steps have limits, while they run, never deadlocks',
  needsServer,
  async (t) => {
    const server = await startPostgres(['deadlock_timeout=50ms']);
    const limited = `task({
    concurrency: { limit: 2, perKey: true }, retryDelay: '20ms',
    run(n, { attempt }) { if (n === 0 && attempt === 1) throw 1; },
  })`;
    const steps = (task) => `Promise.all([0, 1, 2].map((n) => wf.run('${task}', n, { key: 'k' + n })))`;
    const app = project(
      t,
      {
        a: limited,
        b: limited,
        quick: '() => 1',
        inner: `workflow({ async run(_, wf) { await ${steps('b')}; await ${steps('a')}; } })`,
        outer: `workflow({ async run(_, wf) {
        await wf.run('quick'); await Promise.all([${steps('a')}, wf.run('inner')]); await ${steps('b')};
      } })`,
      },
      server.url,
    );
    t.after(() => server.remove());
    for (const _ of [1, 2]) await app.worker({ concurrency: 2, logLevel: 'silent' });
    const meddle = async (offset) => {
      for (let round = 0; round < 20; round++) {
        const ids = (await app.queue.addMany(Array(3).fill({ task: 'outer' }))).map(({ id }) => id);
        const calls =
          'select from runner.calls where workflow_id = any ($1) or (select true from runner.finished_jobs where id = any ($1) limit 1)';
        await until(
          'they are under way',
          async () =>
            (await app.sql(calls, [ids])).length > (round + offset) % 8 || (await app.queue.get(ids[0])).finishedAt,
        );
        await Promise.all([
          app.queue.retryAll({ status: 'retrying' }),
          round % 5 === offset && app.queue.retryAll({ task: 'inner', status: 'cancelled' }),
          round % 5 === offset && app.queue.purge({ task: 'inner', status: 'cancelled' }),
          round % 3 === offset && app.queue.cancelAll({ task: 'outer', status: 'waiting' }),
          ...ids.map((id) => app.queue.cancel(id).catch((error) => assert.equal(error.name, 'JobStateError'))),
        ]);
      }
    };
    await Promise.all([0, 1, 2].map(meddle));
    assert.ok((await app.drained()).cancelled > 50);
    assert.deepEqual(readFileSync(join(server.folder, 'log'), 'utf8').match(/deadlock detected.*(\n.*){12}/g), null);
  },
);

for (const [name, cancel] of [
  [
    'cancel',
    (queue, id) =>
      queue
        .cancel(id)
        .then(() => queue.cancelAll({}))
        .then((others) => others + 1),
  ],
  ['cancelAll', (queue) => queue.cancelAll({})],
]) {
  test(`${name} waits for a job that is locked, and holds no lock meanwhile`, needsServer, async (t) => {
    const app = project(t);
    const [, { id }] = await app.queue.addMany(Array(3).fill({ task: 'a', key: 'k' }));
    const locker = await connect(app);
    await locker.query(`begin; select from ${app.schema}.unfinished_jobs where id = ${id} for update`);
    const cancelling = cancel(app.queue, id);
    const blocked = 'select from pg_stat_activity where $1 = any (pg_blocking_pids(pid))';
    await until('it waits', async () => (await app.sql(blocked, [locker.processID])).length > 0);
    await app.sql(`select from runner.limit_locks for update nowait;
      select from runner.unfinished_jobs where id <> ${id} for update nowait`);
    await locker.query('commit');
    assert.deepEqual([await cancelling, (await app.queue.stats()).cancelled], [3, 3]);
  });
}

test(
  'retrying a workflow whose steps each have a key takes about as long as adding them did',
  needsServer,
  async (t) => {
    const app = project(t);
    const database = databaseOf(app);
    const id = await app.add('flow');
    const calls = Array.from({ length: 30_000 }, (_, index) => ({
      index,
      signature: `step ${index}`,
      job: { envelope: JSON.stringify({ task: 'step', queue: 'steps', options: { key: `k${index}` } }), payload: '1' },
    }));
    await app.queue.pause('steps');
    const timeToSuspend = async () => {
      const jobs = await (await claimFrom(database))({ slots: 1 });
      const start = performance.now();
      await end(database, jobs, { kind: 'suspended', suspension: { calls, seen: 0, outstanding: calls.length } });
      return performance.now() - start;
    };
    const first = await timeToSuspend();
    await app.queue.cancel(id);
    await app.queue.retry(id);
    const again = await timeToSuspend();
    t.diagnostic(`${Math.round(again)} ms against ${Math.round(first)}`);
    assert.deepEqual([(await app.queue.stats()).pending, (await app.queue.stats()).cancelled], [calls.length, 0]);
    assert.ok(again < first * 8, `${again} ms against ${first}`);
  },
);
