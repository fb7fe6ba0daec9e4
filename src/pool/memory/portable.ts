import type { Status } from 'pidusage';
import type { OwnMemory } from '../../child/protocol.ts';
import { now } from '../../util/clock.ts';

/**
 * One measurement, taken `at` a time. Sizes are in bytes: `own` is the child alone, and `total` includes its
 * subprocesses.
 */
export interface Reading {
  at: number;
  own: number;
  /** The child's peak as the kernel records it, which misses no spike between samples. */
  ownPeak: number;
  total: number;
}

/** A child's memory on a system without /proc: what it reports after each job, and what `ps` shows during one. */
export class PortableMemory {
  latest: Reading = { at: -Infinity, own: 0, ownPeak: 0, total: 0 };
  /** What the subprocesses of earlier jobs held when this job was first sampled. */
  #leftOver: number | undefined;

  onReport({ size, peak }: OwnMemory): void {
    this.latest = { at: now(), own: size, ownPeak: peak, total: size };
    this.#leftOver = undefined;
  }

  /** Updates `latest` from `ps`, for a job that began at `beganAt`. */
  async refresh(pid: number, beganAt: number): Promise<void> {
    const before = this.latest;
    const usage = await usageByPs(pid);
    const own = usage?.[pid]?.memory;
    // If the child has reported meanwhile, that job is over, and this sample must not be held against the next.
    if (!usage || own === undefined || this.latest !== before) return;
    const others = Object.values(usage).filter((each) => each.pid !== pid);
    this.#leftOver ??= sizeOf(others.filter(({ elapsed }) => elapsed > now() - beganAt));
    this.latest = {
      at: now(),
      own,
      ownPeak: before.ownPeak,
      total: own + Math.max(sizeOf(others) - this.#leftOver, 0),
    };
  }
}

/** What `ps` says of a process and its descendants, by pid. Undefined once the process has gone. */
export async function usageByPs(pid: number): Promise<Record<string, Status> | undefined> {
  const [{ default: pidtree }, { default: pidusage }] = await Promise.all([import('pidtree'), import('pidusage')]);
  return pidtree(pid, { root: true })
    .then((pids) => pidusage(pids, { usePs: true }))
    .catch(() => undefined);
}

function sizeOf(processes: { memory: number }[]): number {
  return processes.reduce((sum, { memory }) => sum + memory, 0);
}
