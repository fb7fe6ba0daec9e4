import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import type { Ending } from '../support/project.ts';
import { until } from '../support/until.ts';
import { check, countReruns, type Evidence, type StoredJob } from './checker.ts';
import { type Cluster, CONCURRENCY, LEASE, startCluster } from './cluster.ts';
import { FAULTS, type Fault } from './faults.ts';
import { COUNT_UNFINISHED, READ_JOBS, WATCH_FINISHED_JOBS } from './sql.ts';
import { anyJob } from './tasks.ts';

export interface Plan {
  /** It fixes the jobs and the faults, but not how the processes interleave. */
  seed: number;
  jobs: number;
  /** How many to draw, or which. */
  faults: number | Fault[];
  /** SQL that breaks the product. Every job then waits for the first fault, which is so sure to find some running. */
  sabotage?: string;
  /** The milliseconds without progress after which jobs count as stuck. */
  patience?: number;
  onProgress?(struck: number): void;
}

/** So that the faults keep pace with the work, and fall on it. */
const LONGEST_BACKLOG = 1000;

const anyFault = fc.oneof(
  ...Object.entries(FAULTS).map(([name, [weight]]) => ({ arbitrary: fc.constant(name as Fault), weight })),
);

/** Runs jobs through faults, and gives the guarantees that were broken, with a count of what happened. */
export async function runChaos(t: Ending, plan: Plan) {
  const draw = <T>(arbitrary: fc.Arbitrary<T>, count: number, salt: number) =>
    fc.sample(fc.noBias(arbitrary), { seed: plan.seed + salt, numRuns: count });
  const faults = typeof plan.faults === 'number' ? draw(anyFault, plan.faults, 1) : plan.faults;
  const jobs = draw(anyJob, plan.jobs, 2).map((job, serial) =>
    plan.sabotage ? { task: 'plain', payload: { kind: 'held', serial } } : numbered(job, serial),
  );
  const throws = draw(fc.tuple(fc.nat(2), fc.nat(999), fc.nat(150)), faults.length, 3);

  const cluster = await startCluster(t);
  const { app } = cluster;
  const seen = { acknowledged: new Map<string, number>(), cancelled: new Set<string>(), stops: [], failovers: [] };
  const underWay: Promise<unknown>[] = [];
  const meanwhile = (work) => underWay.push(work);
  let nextSerial = jobs.length;
  const addJobs = (count: number) => {
    const extra = draw(anyJob, count, nextSerial).map((job) => numbered(job, nextSerial++));
    return add(cluster, extra, seen.acknowledged);
  };
  await app.sql(WATCH_FINISHED_JOBS);
  if (plan.sabotage) await app.sql(plan.sabotage);

  for (const [i, fault] of faults.entries()) {
    const share = (n: number) => Math.floor((n * jobs.length) / faults.length);
    const batch = jobs.slice(share(i), share(i + 1));
    const [worker, dice, wait] = throws[i];
    await backlogIsAtMost(cluster, LONGEST_BACKLOG, plan.patience);
    // Half of the jobs are added while the fault strikes.
    await add(cluster, batch.splice(0, batch.length / 2), seen.acknowledged);
    await sleep(wait);
    if (plan.sabotage) await untilBusy(cluster, worker);
    const scene = { ...cluster, ...seen, worker: cluster.workers[worker], dice: dice / 1000, meanwhile, addJobs };
    await Promise.all([FAULTS[fault][1](scene), add(cluster, batch, seen.acknowledged)]);
    if (plan.sabotage) app.open('struck');
    plan.onProgress?.(i + 1);
  }
  await Promise.all(underWay);
  await backlogIsAtMost(cluster, 0, plan.patience);

  const leftovers = await cluster.stop();
  const stored: StoredJob[] = await app.sql(READ_JOBS);
  const changed = (await app.sql('select id from runner.changed')).map(({ id }) => id);
  const evidence: Evidence = {
    ...seen,
    jobs: stored,
    trace: app.notes('trace'),
    changed,
    concurrency: CONCURRENCY,
    leftovers,
  };
  return {
    violations: [...cluster.surprises, ...check(evidence)],
    faults: tally(faults),
    reruns: countReruns(evidence),
    failovers: tally(
      seen.failovers.flatMap(({ lost, rewound }) => [...lost.map(() => 'lost'), ...rewound.map(() => 'rewound')]),
    ),
    statuses: tally(stored.map(({ status }) => status)),
    causes: tally(stored.flatMap(({ errors }) => errors.map(({ cause }) => cause))),
  };
}

function numbered(job, serial: number) {
  return { ...job, payload: { ...job.payload, serial } };
}

/** As an application would: it tries again until it is answered, which may store a job twice. */
async function add({ app }: Cluster, jobs, acknowledged: Evidence['acknowledged']): Promise<void> {
  const added = await until('the jobs are added', () => app.queue.addMany(jobs).catch(() => undefined));
  for (const [i, { id }] of added.entries()) acknowledged.set(id, jobs[i].payload.serial);
}

function untilBusy({ app, workers }: Cluster, worker: number) {
  const isItsStart = ([event, , run]) => event === 'start' && run.startsWith(`${workers[worker].process.pid}/`);
  return until('the worker is running jobs', () => app.notes('trace').filter(isItsStart).length >= CONCURRENCY);
}

/** Gives up once nothing moves, and leaves it to the checker to say which jobs are stuck. */
async function backlogIsAtMost({ app }: Cluster, most: number, patience = LEASE * 20): Promise<void> {
  let [least, movedAt] = [Infinity, Date.now()];
  while (Date.now() - movedAt < patience) {
    const [row] = await app.sql(COUNT_UNFINISHED).catch(() => []);
    if (row?.count <= most) return;
    if (row?.count < least) [least, movedAt] = [row.count, Date.now()];
    await sleep(100);
  }
}

function tally(names: string[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const name of names.toSorted()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}
