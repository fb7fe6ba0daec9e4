import { setTimeout as sleep } from 'node:timers/promises';
import type { Job, StatusFilter } from 'pg-runner';
import { childrenOf } from '../support/project.ts';
import { until } from '../support/until.ts';
import type { Evidence } from './checker.ts';
import { type Cluster, LEASE } from './cluster.ts';
import { promoteLaggingStandby } from './failover.ts';

export interface Scene extends Cluster, Pick<Evidence, 'stops' | 'cancelled' | 'failovers'> {
  worker: Cluster['workers'][number];
  /** From 0 to 1. */
  dice: number;
  /** For what goes on while later faults strike. */
  meanwhile(work: Promise<unknown>): void;
  /** Adds jobs beyond the plan's, for a fault that needs some at a certain moment. */
  addJobs(count: number): Promise<void>;
}

function signal(pid: number | undefined, name: NodeJS.Signals): void {
  try {
    if (pid) process.kill(pid, name);
  } catch {
    // An earlier fault has killed it.
  }
}

const pick = <T>(items: T[], dice: number): T | undefined => items[Math.floor(dice * items.length)];

function stopWorker({ worker, stops, meanwhile }: Scene, wait: (pid: number) => Promise<unknown>): void {
  const { pid } = worker.process;
  if (!worker.process.isRunning()) return;
  const stop = { pid, from: process.hrtime.bigint(), to: 0n };
  signal(pid, 'SIGSTOP');
  meanwhile(
    wait(pid).then(() => {
      signal(pid, 'SIGCONT');
      stops.push({ ...stop, to: process.hrtime.bigint() });
    }),
  );
}

/** Other faults may keep every worker from reclaiming, so the wait is bounded. */
async function untilReclaimed({ app, dice }: Scene, pid: number): Promise<void> {
  const isGone = () =>
    app.sql('select from runner.workers where pid = $1', [pid]).then(
      (rows) => rows.length === 0,
      () => false,
    );
  await until('it is reclaimed', isGone, LEASE * 8).catch(() => {});
  await sleep(LEASE * dice);
}

async function restart({ server, dice }: Scene, mode: 'fast' | 'immediate'): Promise<void> {
  await server.primary().crash(mode);
  await sleep(dice > 0.8 ? LEASE * 1.2 : 0);
  await server.primary().restart();
}

/** The newest few jobs of each status. */
async function newest({ app }: Scene, statuses: StatusFilter[]): Promise<Job[]> {
  return (await Promise.all(statuses.map((status) => app.queue.list({ status, limit: 2 }).catch(() => [])))).flat();
}

/** Each with how often it is drawn. */
export const FAULTS = {
  'kill a child': [6, ({ worker, dice }) => signal(pick(childrenOf(worker.process.pid), dice), 'SIGKILL')],
  'kill a worker': [3, ({ worker }) => signal(worker.process.isRunning() ? worker.process.pid : undefined, 'SIGKILL')],
  'stop a worker briefly': [2, (scene) => stopWorker(scene, () => sleep(LEASE * scene.dice))],
  'stop a worker past its lease': [2, (scene) => stopWorker(scene, (pid) => untilReclaimed(scene, pid))],
  'restart Postgres': [1, (scene) => restart(scene, 'fast')],
  'crash Postgres': [1, (scene) => restart(scene, 'immediate')],
  'promote a lagging standby': [1, promoteLaggingStandby],
  'end backends': [3, ({ endBackends, dice }) => endBackends(dice).catch(() => {})],
  'cut connections': [3, ({ worker }) => worker.link.cutAll()],
  'silence a connection': [
    2,
    ({ worker, dice }) => Object.assign(pick([...worker.link.links], dice) ?? {}, { silent: true }),
  ],
  "silence a worker's connections": [
    1,
    ({ worker }) => [...worker.link.links].map((link) => Object.assign(link, { silent: true })),
  ],
  'cancel jobs': [
    2,
    async (scene) => {
      for (const { id } of await newest(scene, ['running', 'waiting'])) {
        scene.cancelled.add(id);
        await scene.app.queue.cancel(id).catch(() => {});
      }
    },
  ],
  'retry dead letters': [
    1,
    async (scene) => {
      for (const { id, parentId } of await newest(scene, ['dead', 'cancelled']))
        if (parentId === null) await scene.app.queue.retry(id).catch(() => {});
    },
  ],
} satisfies Record<string, [weight: number, strike: (scene: Scene) => unknown]>;

export type Fault = keyof typeof FAULTS;
