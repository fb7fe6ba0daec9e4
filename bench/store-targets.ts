// The store under the conditions of a production database. `npm run bench -- '^Store'` runs these rows alone.
import type { Measurement } from './cases/index.ts';
import type { Load } from './contenders/contender.ts';
import type { ContenderName } from './contenders/index.ts';
import { keyed, type Target } from './targets.ts';

const [DEFAULT, RERUNNABLE] = ['pg-runner', 'pg-runner, retryOnCrash'] as const;
/** The time limit of our runs under an old snapshot. The slower tasks need several minutes for a million jobs. */
const SNAPSHOT_SECONDS = Number(process.env.BENCH_SNAPSHOT_SECONDS ?? 60);
/** A peer's is shorter, which favours one that slows down as it goes. */
const PEER_SECONDS = SNAPSHOT_SECONDS / 3;
/** Postgres's default `max_connections`, less the three that it keeps for superusers. */
const DEFAULT_CONNECTIONS = 97;

function measure(name: Measurement['case'], contender: ContenderName, jobs: number, load?: Load) {
  return (figure?: string, title?: string) => ({ case: name, contender, jobs, load, figure, title });
}

function costs(): Target[] {
  const rows = (payloads: string, jobs: number, atMost: number, mostWal?: number, load?: Load): Target[] => {
    const ours = measure('cost', RERUNNABLE, jobs, load);
    const released = measure('cost', 'pg-runner 0.1.0, retryOnCrash', jobs, load);
    const title = `to claim and complete, ${payloads}`;
    return [
      { title: `Postgres's CPU ${title}`, ours: ours('CPU'), against: released('CPU', '0.1.0'), atMost },
      { title: `WAL ${title}`, ours: ours('WAL'), against: released('WAL', '0.1.0') },
      ...(mostWal ? [{ title: `WAL ${title}`, ours: ours('WAL'), atMost: mostWal }] : []),
    ];
  };
  return [...rows('tiny payloads', 200_000, 0.6), ...rows('1 KB', 80_000, 0.4, 600, { ballast: 1000 })];
}

/** `peers` has each one's backlog, which is shorter for those that could not get near a million. */
function underSnapshot(
  kind: string,
  contender: ContenderName,
  peers: Partial<Record<ContenderName, number>>,
): Target[] {
  const title = `old snapshot, ${kind}`;
  const ours = measure('bounded drain', contender, 1_000_000, { snapshot: true, seconds: SNAPSHOT_SECONDS });
  const versus = ([peer, jobs]: [string, number]): Target => {
    const theirs = measure('bounded drain', peer as ContenderName, jobs, { snapshot: true, seconds: PEER_SECONDS });
    return { title, ours: ours('rate'), against: theirs('rate'), atLeast: 2 };
  };
  return [
    { title: `${title}: jobs run in time, of a million`, ours: ours('jobs') },
    {
      title: `${title}: the last tenth`,
      ours: ours('last tenth'),
      against: ours('first tenth', 'the first'),
      atLeast: 0.8,
    },
    ...Object.entries(peers).map(versus),
  ];
}

function lanes(contender: ContenderName, jobs: number, suffix = ''): Target[] {
  const drain = (load?: Load) => measure('bounded drain', contender, jobs, { ...load, seconds: 10 });
  const against = drain()('rate', 'one queue and priority');
  return [
    { title: `5,000 queues${suffix}`, ours: drain({ queues: 5000 })('rate'), against, atLeast: 0.5 },
    {
      title: `a random priority on each job${suffix}`,
      ours: drain({ priorities: 32_768 })('rate'),
      against,
      atLeast: 0.5,
    },
  ];
}

function amongHistory([figure, call]: [string, string]): Target {
  const among = (jobs: number) => measure('among history', DEFAULT, jobs);
  const against = among(10_000)(figure, 'among 10,000');
  return { title: `${call}, among 5 million finished`, ours: among(5_000_000)(figure), against, atMost: 2 };
}

function sizes([jobs, load]: [string, Load]): Target[] {
  const ours = measure('size', RERUNNABLE, 50_000, load);
  return [
    ...(load.trouble || load.bytes ? [] : [{ title: `size of a waiting job, ${jobs}`, ours: ours('waiting') }]),
    { title: `size of a job that has run, ${jobs}`, ours: ours('kept') },
  ];
}

const fleet = measure('fleet', DEFAULT, 120, { workers: 30 });

const ROWS: Target[] = [
  ...costs(),
  ...underSnapshot('default options', DEFAULT, {}),
  ...underSnapshot('`retryOnCrash`', RERUNNABLE, { 'graphile-worker tuned': 1_000_000, 'pg-boss': 1_000_000 }),
  ...underSnapshot('a limit of 4', 'pg-runner, limited', { 'BullMQ sandboxed, Postgres, limited': 50_000 }),
  ...underSnapshot('1,000 keys', 'pg-runner, by key', { 'graphile-worker named queues': 50_000 }),
  ...lanes(DEFAULT, 30_000),
  ...lanes(RERUNNABLE, 150_000, ', `retryOnCrash`'),
  {
    title: '130,000 queues with a job each',
    ours: measure('bounded drain', RERUNNABLE, 130_000, { queues: 130_000, seconds: 60 })('jobs'),
    atLeast: 130_000,
  },
  ...Object.entries({
    stats: '`stats`',
    queues: '`queues`',
    'list pending': 'listing pending jobs',
    'list by key': "listing a key's jobs",
    cancel: "cancelling a key's jobs",
  }).map(amongHistory),
  {
    title: '24 producers in their own transactions',
    ours: measure('producers', RERUNNABLE, 20_000)(),
    against: measure('silent producers', RERUNNABLE, 20_000)(undefined, 'with no NOTIFY'),
    atLeast: 0.85,
  },
  {
    title: '`add` to start on an idle worker, p50',
    ours: measure('latency', DEFAULT, 150)(),
    against: measure('latency', 'pg-runner 0.1.0', 150)(undefined, '0.1.0'),
    atMost: 1,
  },
  { title: '30 workers, most connections at once', ours: fleet('peak'), atMost: DEFAULT_CONNECTIONS },
  { title: '30 workers, connections when idle', ours: fleet('idle') },
  { title: '30 workers, statements for each job at a trickle', ours: fleet('for each job'), atMost: 4 },
  { title: '30 workers, statements when idle', ours: fleet('when idle') },
  {
    title: 'keyed jobs behind 100,000 of a busy key',
    ours: { ...keyed, case: 'drain behind a busy key' },
    against: { ...keyed, title: 'with none' },
    atLeast: 0.8,
  },
  ...Object.entries<Load>({
    'tiny payload': {},
    '1 KB payload': { ballast: 1000 },
    '1 KB payload and result': { bytes: 1000 },
    'tiny payload and one error': { trouble: { every: 1, ends: 'error' } },
  }).flatMap(sizes),
];

export const STORE_TARGETS = ROWS.map((row) => ({ ...row, title: `Store: ${row.title}` }));
