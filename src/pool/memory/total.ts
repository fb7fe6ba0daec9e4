import type { Logger } from 'pino';
import { READS_PROC } from '../../child/memory.ts';
import { formatSize, MB } from '../../job/options/size.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { Child } from '../child.ts';
import { sizesOf } from '../process/proc.ts';
import { privateSize, proportionalSize } from './monitor.ts';
import { usageByPs } from './portable.ts';

/** Past this share of the limit, no job starts while others run. */
const NEAR = 0.9;
/** In bytes a millisecond: about the fastest that one child can fill memory. It sets the time to the next sample. */
const FILL_RATE = 4 * MB;

// In milliseconds.
const SHORTEST_INTERVAL = READS_PROC ? 10 : 250;
const LONGEST_INTERVAL = 1000;
/** With no job running, only what jobs have left behind can grow. */
const IDLE_INTERVAL = 5000;
/** The fraction of the worker's time that sampling may take. */
const MAX_TIME_SHARE = 0.05;
const WARNING_INTERVAL = 60_000;

/** Holds a worker and all its children together under one limit, so that the kernel never has to kill the container. */
export class TotalMemory {
  /** So little is left that no job should start while others run. */
  isNear = false;
  readonly #limit: number;
  readonly #log: Logger;
  readonly #onRoom: () => void;
  readonly #children: ReadonlySet<Child>;
  readonly #alarm = new Alarm(() => void this.#sample());
  /** When the next sample is due if any job is running. */
  #dueAt = 0;
  #isSampling = false;
  #warnedAt = -Infinity;

  /** `onRoom` is called when the total is no longer near the limit. */
  constructor(limit: number, children: ReadonlySet<Child>, log: Logger, onRoom: () => void) {
    this.#limit = limit;
    this.#children = children;
    this.#log = log;
    this.#onRoom = onRoom;
  }

  /** A child has been given work. */
  onBusy(): void {
    if (!this.#isSampling && this.#limit < Infinity) this.#alarm.ringBy(this.#dueAt);
  }

  /** Call it once every child is gone. */
  close(): void {
    this.#alarm.stop();
  }

  async #sample(): Promise<void> {
    const began = now();
    this.#isSampling = true;
    const own = process.memoryUsage.rss();
    const children = [...this.#children].filter(({ isBeingKilled }) => !isBeingKilled);
    const sizes = READS_PROC ? sizesByProc(children, this.#limit * NEAR - own) : await sizesByPs(children);
    const total = this.#enforce(sizes, own + sum(sizes.values()));
    this.#isSampling = false;

    const busy = children.filter(({ idle }) => !idle).length;
    const untilNear = (this.#limit * NEAR - total) / (FILL_RATE * Math.max(busy, 1));
    const interval = Math.max(untilNear, SHORTEST_INTERVAL, (now() - began) / MAX_TIME_SHARE);
    this.#dueAt = now() + Math.min(interval, LONGEST_INTERVAL);
    if (this.#children.size > 0)
      this.#alarm.ringBy(busy > 0 ? this.#dueAt : now() + Math.min(interval * 25, IDLE_INTERVAL));
    this.#setNear(total > this.#limit * NEAR, total);
  }

  /** Kills children until the rest fit, and returns their total. */
  #enforce(sizes: Map<Child, number>, total: number): number {
    if (total <= this.#limit) return total;
    const rank = (child: Child) =>
      child.jobCount === 0 && (child.isFree || child.isLeaving) ? 0 : child.hasMemoryLimit ? 2 : 1;
    const inOrder = [...sizes].sort(([a, aSize], [b, bSize]) => rank(a) - rank(b) || bSize - aSize);
    let left = total;
    for (const [child, size] of inOrder) {
      if (left <= this.#limit) break;
      // One that is still starting has not been measured, and a job may be waiting for it.
      if (size === 0) continue;
      const fields = { pid: child.process.pid, size: formatSize(size), jobs: child.jobCount };
      this.#log.warn(
        { child: fields },
        'This worker is over its totalMemory of %s, so a child is killed',
        formatSize(this.#limit),
      );
      child.killOverTotal(this.#limit);
      left -= size;
    }
    return left;
  }

  #setNear(isNear: boolean, total: number): void {
    const wasNear = this.isNear;
    this.isNear = isNear;
    if (wasNear && !isNear) this.#onRoom();
    if (!isNear || now() - this.#warnedAt < WARNING_INTERVAL) return;
    this.#warnedAt = now();
    this.#log.warn(
      'This worker uses %s of its totalMemory of %s, so it starts no job while others run',
      formatSize(total),
      formatSize(this.#limit),
    );
  }
}

/**
 * Pages of files count once, in the worker's own size, since its children run the same Node. A forked process counts all
 * its parent's pages as its own, so a total over `enough` is checked against proportional sizes, which are slow to read.
 */
function sizesByProc(children: Child[], enough: number): Map<Child, number> {
  const trees = children.map((child) => {
    const { pid } = child.process;
    return { child, pids: pid === undefined ? [] : [pid, ...child.process.subprocesses(SHORTEST_INTERVAL * 5)] };
  });
  const sizes = new Map(
    trees.map(({ child, pids }) => [child, sum(pids.map((pid) => privateSize(sizesOf(pid, 'status'))))]),
  );
  if (sum(sizes.values()) <= enough) return sizes;
  for (const { child, pids } of trees)
    if (pids.length > 1) sizes.set(child, Math.min(sizes.get(child) as number, proportionalSize(pids)));
  return sizes;
}

async function sizesByPs(children: Child[]): Promise<Map<Child, number>> {
  const sizeOf = async ({ process: { pid } }: Child) =>
    sum(Object.values((pid && (await usageByPs(pid))) || {}).map((usage) => usage?.memory ?? 0));
  return new Map(await Promise.all(children.map(async (child) => [child, await sizeOf(child)] as const)));
}

function sum(numbers: Iterable<number>): number {
  let total = 0;
  for (const number of numbers) total += number;
  return total;
}
