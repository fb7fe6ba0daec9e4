import assert from 'node:assert/strict';
import { test } from 'node:test';
import { replicatedPostgres } from '../../support/failover.ts';
import { needsServer } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

const held = (options = '') => `task({ retryDelay: 0, ${options} async run(name) {
  note(name, process.pid);
  await gate(name);
  return name;
} })`;

async function setUp(t, tasks) {
  const cleanups = [];
  const server = await replicatedPostgres({ after: (cleanup) => cleanups.push(cleanup) });
  const app = project(t, tasks, server.url);
  t.after(async () => {
    for (const cleanup of cleanups) await cleanup();
  });
  const promote = async () => {
    await server.promote();
    await until('the producer has reconnected', () => app.queue.stats().catch(() => false));
  };
  return { app, lag: server.lag, promote };
}

test(
  'after a failover that lost claims and outcomes, a job that is not safe to rerun has run once',
  needsServer,
  async (t) => {
    const { app, lag, promote } = await setUp(t, { plain: held(), safe: held('retryOnCrash: true,') });
    await app.worker({ concurrency: 4 });
    const ids = { outcomeLost: await app.add('plain', 'outcomeLost') };
    await app.noted('outcomeLost');
    await app.queue.pause('later');
    for (const name of ['bothLost', 'claimLost']) ids[name] = await app.add('plain', name, { queue: 'later' });
    const safe = await app.add('safe', 'safe', { queue: 'later' });
    await lag();
    await app.queue.resume('later');
    for (const name of ['outcomeLost', 'bothLost']) {
      app.open(name);
      await app.finished(ids[name]);
    }
    const [[safePid]] = [await app.noted('safe'), await app.noted('claimLost')];
    await promote();

    await until('the attempt that another worker could overlap is killed', () => !isAlive(safePid));
    await app.queue.resume('later');
    for (const name of ['claimLost', 'safe']) app.open(name);
    for (const [name, id] of Object.entries(ids)) {
      const { status, result } = await app.finished(id);
      assert.deepEqual([status, result, app.notes(name).length], ['completed', name, 1]);
    }
    assert.deepEqual([(await app.finished(safe)).result, app.notes('safe').length], ['safe', 2]);
  },
);

test(
  "after a failover that lost the worker's row, its running job is crashed and not rerun",
  needsServer,
  async (t) => {
    const { app, lag, promote } = await setUp(t, { plain: held(), other: '() => 1' });
    const id = await app.add('plain', 'job');
    await lag();
    await app.worker();
    await app.noted('job');
    await promote();
    const { status, errors } = await app.finished(id);
    assert.deepEqual([status, errors[0].cause, app.notes('job').length], ['crashed', 'lost', 1]);
    assert.equal((await app.run('other')).status, 'completed');
  },
);

test(
  'a job whose outcome both the standby and the worker have lost is crashed and not rerun',
  needsServer,
  async (t) => {
    const { app, lag, promote } = await setUp(t, { plain: held(), quick: 'task({ retryOnCrash: true, run() {} })' });
    await app.worker({ logLevel: 'silent' });
    const id = await app.add('plain', 'job');
    await app.noted('job');
    await lag();
    app.open('job');
    await app.queue.addMany(Array(20_000).fill({ task: 'quick' }));
    await app.drained();
    await promote();
    const { status, errors } = await app.finished(id);
    assert.deepEqual([status, errors[0].cause, app.notes('job').length], ['crashed', 'lost', 1]);
    assert.equal((await app.run('quick')).status, 'completed');
  },
);
