// A Postgres server and three workers, each of which reaches it through a proxy and is restarted when it dies.
import { mkdirSync, readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { listPids, readProc } from '../../dist/pool/process/proc.js';
import { replicatedPostgres } from '../support/failover.ts';
import { type Ending, project } from '../support/project.ts';
import { until } from '../support/until.ts';
import { TASKS } from './tasks.ts';

export const CONCURRENCY = 3;
export const LEASE = 2000;
const APPLICATION = 'chaos-worker';

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

export async function startCluster(t: Ending) {
  const server = await replicatedPostgres(t);
  const app = project(t, TASKS, server.url);
  const flags = ['--concurrency', `${CONCURRENCY}`, '--lease', `${LEASE}ms`, '--log-level', 'info'];
  const temporary = app.path('tmp');
  const surprises: string[] = [];
  let isOver = false;
  mkdirSync(temporary);
  await app.queue.stats();

  const workers = await Promise.all(
    [1, 2, 3].map(async () => {
      const link = await server.newAddress();
      const env = { DATABASE_URL: `${link.url}?application_name=${APPLICATION}`, TMPDIR: temporary };
      const start = () => app.workerProcess(flags, { env, buffer: false });
      const worker = { link, process: await start(), supervised: undefined };
      worker.supervised = (async () => {
        while (!isOver) {
          const { signal, exitCode } = await worker.process.exited;
          if (signal !== 'SIGKILL' && !(isOver && exitCode === 0))
            surprises.push(`a worker exited with ${exitCode}: ${worker.process.output().slice(-500)}`);
          const dead = worker.process;
          surprises.push(...(dead.output().match(/A child broke the protocol[^"]*/g) ?? []));
          // It refuses to start while the database is away.
          while (!isOver && worker.process === dead) worker.process = await start().catch(() => sleep(100, dead));
        }
      })();
      return worker;
    }),
  );
  app.onEnd(() => {
    isOver = true;
  });

  const remains = async () => [
    ...listPids()
      .filter((pid) => readProc(pid, 'environ').includes(`TMPDIR=${temporary}\0`))
      .map((pid) => `the process ${readProc(pid, 'cmdline')}`),
    ...readdirSync(temporary).map((name) => `the folder ${name}`),
    ...(await app.sql('select pid from pg_stat_activity where application_name = $1', [APPLICATION])).map(
      ({ pid }) => `the connection ${pid}`,
    ),
  ];

  return {
    app,
    server,
    workers,
    surprises,
    endBackends: (share: number) =>
      app.sql('select pg_terminate_backend(pid) from pg_stat_activity where application_name = $1 and pid % 100 < $2', [
        APPLICATION,
        share * 100,
      ]),
    /** Stops the workers as a deploy would, and gives whatever they leave behind. */
    async stop(): Promise<string[]> {
      await until('every worker is up', () => workers.every((worker) => worker.process.isRunning()));
      isOver = true;
      for (const worker of workers) process.kill(worker.process.pid, 'SIGTERM');
      await Promise.all(workers.map(({ supervised }) => supervised));
      await until('nothing remains', async () => (await remains()).length === 0, 10_000).catch(() => {});
      return remains();
    },
  };
}
