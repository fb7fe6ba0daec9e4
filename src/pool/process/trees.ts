import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../util/clock.ts';
import { orElse } from '../../util/or-else.ts';
import { listPids, type ProcessStat, readProc, statOf } from './proc.ts';

/** Holds a child's mark, as does its limit on resident size, which Linux ignores and which no `env -i` clears. */
export const MARK_VARIABLE = 'PG_RUNNER_CHILD';

const PATIENCE = 5000;
/** A pid that is listed twice within this time is taken for one process. */
const SAME_PROCESS_WITHIN = 1000;

/** A child that leads its own session. */
export interface Tree {
  pid: number;
  /** Inherited by whatever it starts. It is how an orphan that has left the session is recognised. */
  mark: string;
  /** No older process can be below it. */
  startedAt: number;
}

export interface Member extends ProcessStat {
  pid: number;
}

export function treeOf(pid: number, mark: string): Tree {
  return { pid, mark, startedAt: statOf(pid)?.startedAt ?? 0 };
}

/** Knows which processes are below which child. Each is read once, so a busy machine costs little more than a listing. */
export class ProcessTrees {
  readonly trees = new Map<number, Tree>();
  #seen = new Map<number, { startedAt: number; tree: Tree | undefined }>();
  #scannedAt = -Infinity;

  /** The pids below a child, its own included, as of at most `maxAge` ago. */
  pidsOf(tree: Tree, maxAge = 0): number[] {
    if (now() - this.#scannedAt >= maxAge) this.#scan();
    const pids = [];
    for (const [pid, seen] of this.#seen) if (seen.tree === tree) pids.push(pid);
    return pids;
  }

  /** Those that are alive now, oldest first. */
  membersOf(tree: Tree): Member[] {
    return this.pidsOf(tree)
      .flatMap((pid) => {
        const stat = statOf(pid);
        return stat && !stat.dead && stat.startedAt === this.#seen.get(pid)?.startedAt ? { pid, ...stat } : [];
      })
      .sort((a, b) => a.startedAt - b.startedAt);
  }

  /**
   * Sends SIGKILL to a child and everything below it, and resolves when they are gone, or when some will not die, such
   * as another user's. Without /proc, it reaches the child's process group only.
   */
  async kill(tree: Tree): Promise<void> {
    const giveUpAt = now() + PATIENCE;
    // Windows has no process groups.
    const group = process.platform === 'win32' ? tree.pid : -tree.pid;
    for (let pause = 2; ; pause = Math.min(pause * 1.5, 50)) {
      // Looked for before the kill, which cuts the links to their parents.
      const alive = this.membersOf(tree).map(({ pid }) => pid);
      for (const pid of [group, ...alive]) orElse(() => process.kill(pid, 'SIGKILL'), false);
      if (alive.length === 0 || now() > giveUpAt) return;
      await sleep(pause);
    }
  }

  #scan(): void {
    const before = this.#seen;
    const trustsPids = now() - this.#scannedAt < SAME_PROCESS_WITHIN;
    const unplaced = new Map<number, ProcessStat>();
    this.#scannedAt = now();
    this.#seen = new Map();
    for (const pid of listPids()) {
      const known = before.get(pid);
      const stat = known && trustsPids && !this.#isUnnoticedRoot(pid, known.tree) ? undefined : statOf(pid);
      if (known && (!stat || stat.startedAt === known.startedAt)) this.#seen.set(pid, known);
      else if (stat) unplaced.set(pid, stat);
    }
    const place = (pid: number): Tree | undefined => {
      const stat = unplaced.get(pid);
      if (!stat) return this.#seen.get(pid)?.tree;
      unplaced.delete(pid);
      const { startedAt, parent, session } = stat;
      const tree = this.#ledBy(pid, stat) ?? place(parent) ?? this.#ledBy(session, stat) ?? this.#markedOn(pid, stat);
      // If its parent has just died, the next scan may know better.
      if (tree || parent === 0 || this.#seen.has(parent) || !trustsPids) this.#seen.set(pid, { startedAt, tree });
      return tree;
    };
    for (const pid of unplaced.keys()) place(pid);
  }

  #isUnnoticedRoot(pid: number, seenIn: Tree | undefined): boolean {
    return (this.trees.get(pid) ?? seenIn) !== seenIn;
  }

  #ledBy(leader: number, { startedAt }: ProcessStat): Tree | undefined {
    const tree = this.trees.get(leader);
    return tree && startedAt >= tree.startedAt ? tree : undefined;
  }

  #markedOn(pid: number, { startedAt }: ProcessStat): Tree | undefined {
    const older = [...this.trees.values()].filter((tree) => tree.startedAt <= startedAt);
    if (older.length === 0) return undefined;
    const traces = readProc(pid, 'limits') + readProc(pid, 'environ');
    return older.find(({ mark }) => traces.includes(` ${mark} `) || traces.includes(`${MARK_VARIABLE}=${mark}\0`));
  }
}
