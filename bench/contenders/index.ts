import { type Contender, keyOf, LIMIT, type Setup } from './contender.ts';

// Each is imported only in the process that measures it.
const ours = () => import('./pg-runner.ts');
const graphile = () => import('./graphile.ts');
/** Its own benchmark's contender, which knows its tables and imports its build. */
const released = ({ release }: Setup): ReturnType<typeof ours> => import(`${release}/bench/contenders/pg-runner.ts`);

export const CONTENDERS = {
  'pg-runner': async (setup) => (await ours()).pgRunner(setup, 'plain'),
  'pg-runner, retryOnCrash': async (setup) => (await ours()).pgRunner(setup, 'rerunnable'),
  'pg-runner, by key': async (setup) => (await ours()).pgRunner(setup, 'serial', { keyOf }),
  'pg-runner, limited': async (setup) => (await ours()).pgRunner(setup, 'limited'),
  'pg-runner 0.1.0': async (setup) => (await released(setup)).pgRunner(setup, 'plain'),
  'pg-runner 0.1.0, retryOnCrash': async (setup) => (await released(setup)).pgRunner(setup, 'rerunnable'),
  'pg-runner, embedded': async (setup) => (await ours()).pgRunner(setup, 'plain', { embedded: true }),
  'BullMQ sandboxed, Postgres': async (setup) => (await import('./bullmq.ts')).bullmq(setup, 'postgres'),
  'BullMQ sandboxed, Postgres, limited': async (setup) =>
    (await import('./bullmq.ts')).bullmq(setup, 'postgres', LIMIT),
  'BullMQ sandboxed, Redis': async (setup) => (await import('./bullmq.ts')).bullmq(setup, 'redis'),
  'graphile-worker': async (setup) => (await graphile()).graphile(setup, {}),
  'graphile-worker tuned': (setup) => graphile().then(({ graphile, TUNED }) => graphile(setup, TUNED)),
  'graphile-worker named queues': async (setup) => (await graphile()).graphile(setup, {}, keyOf),
  'pg-boss': async (setup) => (await import('./pg-boss.ts')).pgBoss(setup),
} satisfies Record<string, (setup: Setup) => Promise<Contender>>;

export type ContenderName = keyof typeof CONTENDERS;
