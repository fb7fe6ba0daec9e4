import assert from 'node:assert/strict';
import { test } from 'node:test';
import { replicatedPostgres } from '../../support/failover.ts';
import { needsServer } from '../../support/needs.ts';
import { type Project, project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

test(
  'a worker and a producer carry on through failovers, with every job that the standby had',
  needsServer,
  async (t) => {
    const server = await replicatedPostgres(t);
    const app = project(t, { echo: '(name) => name' }, server.url);
    await app.worker();
    for (const round of [1, 2]) {
      await app.run('echo', `before ${round}`);
      await server.lag();
      await app.run('echo', `lost ${round}`);
      await server.promote();
      await until('the producer has reconnected', () => app.queue.stats().catch(() => false));
      await app.run('echo', `after ${round}`);
    }
    const results = (await app.queue.list()).map(({ result }) => result);
    assert.deepEqual(results.sort(), ['after 1', 'after 2', 'before 1', 'before 2']);
  },
);

/** Postgres logs a sequence 32 values ahead, so a standby that lacks fewer jobs than that repeats no id. */
const MANY = 50;

async function repeat<T>(make: (n: number) => Promise<T>): Promise<T[]> {
  const made = [];
  for (let n = 0; n < MANY; n++) made.push(await make(n));
  return made;
}

const MAKERS = {
  echo: '(name) => name',
  chain: `task({ async run(_, ctx) { for (let n = 0; n < ${MANY}; n++) await ctx.enqueue('echo', n); } })`,
  flow: `workflow({ run: (_, wf) => Promise.all(Array.from({ length: ${MANY} }, (_, n) => wf.run('echo', n))) })`,
};

/** The job is older than the failovers, so the first ids that each new primary issues go to the jobs that it makes. */
function madeBy(task: string) {
  return async (app: Project, round: number) => {
    const [maker] = await app.queue.list({ task, queue: `round-${round}` });
    const worker = await app.worker({ queues: [`round-${round}`, 'default'] });
    await app.finished(maker.id);
    await worker.stop();
    return (await app.queue.list({ limit: 1000 })).filter(({ parentId }) => parentId === maker.id).map(({ id }) => id);
  };
}

const WAYS_TO_ADD: Record<string, (app: Project, round: number) => Promise<string[]>> = {
  add: (app) => repeat(() => app.add('echo')),
  addMany: async (app) => (await app.queue.addMany(Array(MANY).fill({ task: 'echo' }))).map(({ id }) => id),
  unique: (app, round) => repeat((n) => app.add('echo', null, { unique: `${round} ${n}` })),
  SQL: (app) => repeat(async () => (await app.sql("select runner.enqueue('echo', 'null') as id"))[0].id),
  chained: madeBy('chain'),
  steps: madeBy('flow'),
};

test(
  'no id is issued twice, however a job is added, even if a primary loses all its commits',
  needsServer,
  async (t) => {
    const server = await replicatedPostgres(t);
    const rounds = [0, 1, 2];
    const ways = Object.entries(WAYS_TO_ADD).map(([name, add]) => ({
      name,
      add,
      app: project(t, MAKERS, server.url),
      ids: [],
    }));
    for (const { app } of ways)
      await app.queue.addMany(rounds.flatMap((n) => ['chain', 'flow'].map((task) => ({ task, queue: `round-${n}` }))));

    for (const round of rounds) {
      const isLast = round === rounds.at(-1);
      if (!isLast) await server.lag();
      await Promise.all(ways.map(async ({ add, app, ids }) => ids.push(...(await add(app, round)))));
      if (!isLast) await server.promote();
    }
    assert.deepEqual(
      Object.fromEntries(ways.map(({ name, ids }) => [name, new Set(ids).size])),
      Object.fromEntries(ways.map(({ name }) => [name, MANY * rounds.length])),
    );
  },
);

test('the outcome of a job that a failover has lost lands on no other job', needsServer, async (t) => {
  const server = await replicatedPostgres(t);
  const named = `async ({ name, lostId }, ctx) => {
    if (name === 'lost') { note('lost'); await gate('lost'); }
    if (ctx.jobId === lostId) await gate('successor');
    return name;
  }`;
  const app = project(t, { named }, server.url);
  const first = await app.worker();
  await server.lag();
  await repeat((name) => app.add('named', { name }));
  const lostId = await app.add('named', { name: 'lost' });
  await app.noted('lost');
  // It claims nothing more, and has stopped once it has reported what it holds.
  const stopped = first.stop();
  await server.promote();

  // Were the id issued again, its new job would be running when the old outcome arrives.
  const names = Array.from({ length: MANY * 2 }, (_, n) => `new ${n}`);
  const added = await app.queue.addMany(names.map((name) => ({ task: 'named', payload: { name, lostId } })));
  await app.worker({ concurrency: 2 });
  await app.finished(added.at(-1).id);
  app.open('lost');
  await stopped;
  app.open('successor');

  assert.deepEqual(await Promise.all(added.map(({ id }) => app.queue.result(id))), names);
  assert.equal(await app.queue.get(lostId), null);
});

test(
  'the outcome of a claim that a failover has lost is not taken for that of the next claim',
  needsServer,
  async (t) => {
    const server = await replicatedPostgres(t);
    const twice = `async () => {
    const run = isOpen('promoted') ? 'second' : 'first';
    note(run);
    await gate(run);
    return run;
  }`;
    const app = project(t, { twice }, server.url);
    await app.queue.pause();
    const id = await app.add('twice');
    const address = await server.newAddress();
    const first = await app.worker({ databaseUrl: address.url });
    await server.lag();
    await app.queue.resume();
    await app.noted('first');
    const stopped = first.stop();
    await server.promote();

    // The first worker stays cut off until the job is claimed again, or it could restore its claim.
    address.refusing = true;
    app.open('promoted');
    await app.queue.resume();
    await app.worker();
    await app.noted('second');
    app.open('first');
    address.refusing = false;
    await stopped;
    app.open('second');
    assert.equal(await app.queue.result(id), 'second');
  },
);
