import { SortedSet } from '../../util/sorted-set.ts';
import { byTurn, type KnownLane, type KnownQueue, type Turn } from './known-lanes.ts';

interface Stall {
  task: string;
  until: number;
}

/** One task's lanes in one queue. They come back together, so that their priorities still count. */
interface Group {
  queue: KnownQueue;
  turn: Turn;
  lanes: KnownLane[];
}

interface SetAside {
  byQueue: Map<KnownQueue, Group>;
  inTurn: SortedSet<Group>;
}

/** The tasks that can start nothing for now, and those of their lanes that have been set aside meanwhile. */
export class Stalls {
  readonly #byTask = new Map<string, Stall>();
  readonly #byEnd = new SortedSet<Stall>((a, b) => a.until - b.until || compareText(a.task, b.task));
  readonly #setAside = new Map<string, SetAside>();
  /** The tasks that are no longer stalled, but still have lanes set aside. */
  readonly #resuming = new Set<string>();

  get firstEnd(): number {
    return this.#byEnd.first?.until ?? Infinity;
  }

  get tasks(): Iterable<string> {
    return this.#byTask.keys();
  }

  has(task: string): boolean {
    return this.#byTask.has(task);
  }

  begin(task: string, until: number): void {
    this.end(task);
    const stall = { task, until };
    this.#byTask.set(task, stall);
    if (until < Infinity) this.#byEnd.add(stall);
    this.#resuming.delete(task);
  }

  end(task: string): void {
    const stall = this.#byTask.get(task);
    if (!stall) return;
    this.#byTask.delete(task);
    if (stall.until < Infinity) this.#byEnd.delete(stall);
    if (this.#setAside.has(task)) this.#resuming.add(task);
  }

  /** For a lane of a stalled task. */
  setAside(lane: KnownLane): void {
    const { queue, head } = lane;
    const own = this.#setAside.get(head.task) ?? { byQueue: new Map(), inTurn: new SortedSet<Group>(byTurn) };
    const group: Group = own.byQueue.get(queue) ?? { queue, turn: queue.turn, lanes: [] };
    group.lanes.push(lane);
    own.byQueue.set(queue, group);
    own.inTurn.add(group);
    this.#setAside.set(head.task, own);
  }

  /**
   * Ends the stalls that are over, and gives lanes to `restore`, which says whether they are due. A task at its
   * concurrency limit stalls again after every claim, so one call restores it in only `mostQueues` of its queues.
   */
  resume(time: number, mostQueues: number, restore: (lane: KnownLane) => boolean): void {
    while (this.firstEnd <= time) this.end((this.#byEnd.first as Stall).task);
    for (const task of this.#resuming) {
      const { byQueue, inTurn } = this.#setAside.get(task) as SetAside;
      let restored = 0;
      for (const group of inTurn) {
        inTurn.delete(group);
        byQueue.delete(group.queue);
        if (group.lanes.map(restore).includes(true) && ++restored === mostQueues) break;
      }
      if (byQueue.size > 0) continue;
      this.#setAside.delete(task);
      this.#resuming.delete(task);
    }
  }
}

function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
