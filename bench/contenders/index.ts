import { type Contender, keyOf, type Servers } from './contender.ts';

/** Each is imported only in the process that measures it. */
export const CONTENDERS = {
  'pg-runner': async (servers) => (await import('./pg-runner.ts')).pgRunner(servers, 'plain'),
  'pg-runner, retryOnCrash': async (servers) => (await import('./pg-runner.ts')).pgRunner(servers, 'rerunnable'),
  'pg-runner, failing': async (servers) => (await import('./pg-runner.ts')).pgRunner(servers, 'fails'),
  'pg-runner, by key': async (servers) => (await import('./pg-runner.ts')).pgRunner(servers, 'serial', keyOf),
  'graphile-worker named queues': async (servers) => (await import('./graphile.ts')).graphile(servers, {}, keyOf),
  'BullMQ sandboxed, Postgres': async (servers) => (await import('./bullmq.ts')).bullmq(servers, 'postgres'),
  'BullMQ sandboxed, Redis': async (servers) => (await import('./bullmq.ts')).bullmq(servers, 'redis'),
  'graphile-worker': async (servers) => (await import('./graphile.ts')).graphile(servers, {}),
  'graphile-worker tuned': async (servers) => {
    const { graphile, TUNED } = await import('./graphile.ts');
    return graphile(servers, TUNED);
  },
} satisfies Record<string, (servers: Servers) => Promise<Contender>>;

export type ContenderName = keyof typeof CONTENDERS;
