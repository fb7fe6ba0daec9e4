// Debounce, signals, schedules and onDead under the chaos run's faults. Each add or signal commits together with a
// counter of the application's, so the counters say what was really sent, even when a reply was lost.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import pg from 'pg';
import { type Ending, type Project, taskModule } from '../support/project.ts';
import { until } from '../support/until.ts';
import { startCluster } from './cluster.ts';
import { FAULTS, type Fault } from './faults.ts';

/** A stopped worker's jobs may overlap their reruns, and a failover loses commits, as the guarantees say. */
export const SCHEDULING_FAULTS: Fault[] = [
  'kill a child',
  'kill a worker',
  'restart Postgres',
  'crash Postgres',
  'end backends',
  'cut connections',
  'silence a connection',
];

const KEYS = 4;
const RERUNS = 'retryOnCrash: true, retryDelay: 0, maxAttempts: 1000';
const MODULES = {
  reindex: `task({ ${RERUNS}, async run({ key, n }) {
    const run = process.pid + '/' + process.hrtime.bigint();
    note('reindexed', ['start', key, n, run]);
    await sleep(20);
    note('reindexed', ['end', key, n, run]);
  } })`,
  inbox: `workflow({ ${RERUNS}, async run(_, wf) {
    const values = [];
    for (let value; (value = await wf.waitFor('message')) !== 'stop'; ) values.push(value);
    return values;
  } })`,
  doomed:
    "task({ onDead: 'mourn', maxAttempts: 1, run: (n) => sleep(20).then(() => (n % 5 ? Promise.reject(new Error('no')) : process.exit(1))) })",
  mourn: `task({ ${RERUNS}, run() {} })`,
  ticked: `task({ ${RERUNS}, run() {} })`,
};

export async function runSchedulingChaos(t: Ending, { seed, faults }: { seed: number; faults: Fault[] | number }) {
  const cluster = await startCluster(t);
  const { app, workers } = cluster;
  for (const [name, source] of Object.entries(MODULES)) app.write(`runners/${name}.js`, taskModule(source));
  for (const worker of workers) process.kill(worker.process.pid, 'SIGHUP');
  await app.sql(`create table counters as select key, 0 as n from generate_series(0, ${KEYS - 1}) as key`);
  const inboxes = await app.queue.addMany(Array(KEYS).fill({ task: 'inbox' }));
  await app.queue.schedule('every second', { task: 'ticked', cron: '* * * * * *' });

  const draw = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) => fc.sample(fc.noBias(arbitrary), { seed, numRuns });
  const chosen = typeof faults === 'number' ? draw(fc.constantFrom(...SCHEDULING_FAULTS), faults) : faults;
  const pool = new pg.Pool({ connectionString: app.databaseUrl }).on('error', () => {});
  let isOver = false;
  const producers = [0, 1, 2].map(async (producer) => {
    for (let turn = producer; !isOver; turn++) await produce(app, pool, turn, inboxes).catch(() => sleep(50));
  });
  for (const [i, [worker, dice]] of draw(fc.tuple(fc.nat(2), fc.nat(999)), chosen.length).entries()) {
    await sleep(700);
    await FAULTS[chosen[i]][1]({ ...cluster, worker: workers[worker], dice: dice / 1000 });
  }
  isOver = true;
  await Promise.all(producers);
  await pool.end();

  await until('the schedule is removed', () =>
    app.queue.unschedule('every second').then(
      () => true,
      () => false,
    ),
  );
  for (const { id } of inboxes) await app.queue.signal(id, 'message', 'stop');
  await app.drained();
  const leftovers = await cluster.stop();
  return {
    violations: [...cluster.surprises, ...leftovers, ...(await check(app, inboxes))],
    counts: await app.sql('select task, count(*)::integer from runner.jobs group by task order by task'),
  };
}

/** Two transactions in seven roll back. */
async function produce(app: Project, pool: pg.Pool, turn: number, inboxes): Promise<void> {
  const client = await pool.connect();
  const ignore = () => {};
  client.on('error', ignore);
  try {
    const key = turn % KEYS;
    await client.query('begin');
    const [{ n }] = (await client.query('update counters set n = n + 1 where key = $1 returning n', [key])).rows;
    await app.add('reindex', { key, n }, { client, debounce: { key: `${key}`, wait: n % 2 ? '10ms' : 0 } });
    await app.queue.signal(inboxes[key].id, 'message', n, { client });
    if (n % 4 === 0) await app.add('doomed', n, { client });
    await sleep(turn % 30);
    await client.query(turn % 7 < 2 ? 'rollback' : 'commit');
    await sleep(40);
    client.off('error', ignore).release();
  } catch (error) {
    client.release(true);
    throw error;
  }
}

async function check(app: Project, inboxes): Promise<string[]> {
  const violations: string[] = [];
  for (const { key, n } of await app.sql('select key, n from counters')) {
    const trace = app.notes('reindexed').filter(([, of]) => of === key);
    const [lastEvent, , lastPayload] = trace.at(-1) ?? [];
    if (lastEvent !== 'end' || lastPayload !== n)
      violations.push(`key ${key} ended on payload ${lastPayload}, not ${n}`);
    for (const [i, [event, , payload, run]] of trace.entries()) {
      if (event === 'end' && trace[i - 1][3] !== run) violations.push(`two jobs of key ${key} overlapped`);
      if (payload < trace[i - 1]?.[2]) violations.push(`key ${key} ran an older payload after a newer one`);
    }
    const { result } = await app.queue.get(inboxes[key].id);
    if (String(result) !== String(Array.from({ length: n }, (_, i) => i + 1)))
      violations.push(`workflow ${key} was sent 1 to ${n}, and got ${result}`);
  }
  const unmatched = await app.sql(`select id from runner.jobs as dead
    where task = 'doomed' and (select count(*) from runner.jobs where task = 'mourn' and parent_id = dead.id) <> 1`);
  const doubled =
    await app.sql(`select from runner.jobs where task = 'ticked' group by date_trunc('second', created_at) having count(*) > 2
    union all select from runner.jobs where task = 'ticked' having count(*) > extract(epoch from max(created_at) - min(created_at)) + 2`);
  return [
    ...violations,
    ...unmatched.map(({ id }) => `the dead job ${id} did not add exactly one onDead job`),
    ...doubled.map(() => 'a schedule ticked twice'),
  ];
}
