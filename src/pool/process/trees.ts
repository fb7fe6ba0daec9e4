import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../util/clock.ts';
import { orElse } from '../../util/or-else.ts';
import { listPids, type ProcessStat, readProc, statOf } from './proc.ts';

/**
 * The environment variable that holds a child's tag. The tag is also set as the child's RSS limit, which Linux ignores
 * and `env -i` does not clear.
 */
export const TAG_VARIABLE = 'PG_RUNNER_CHILD';

const KILL_TIMEOUT = 5000;
/** A pid seen in two scans within this many milliseconds is assumed not to have been reused. */
const SAME_PROCESS_WITHIN = 1000;

/** A child, which leads its own session, as the root of a process tree. */
export interface Tree {
  pid: number;
  /** A random number that the child's subprocesses inherit. It identifies an orphan that has left the session. */
  tag: string;
  /** When the child started. An older process cannot be its descendant. */
  startedAt: number;
}

export interface Member extends ProcessStat {
  pid: number;
}

export function treeOf(pid: number, tag: string): Tree {
  return { pid, tag, startedAt: statOf(pid)?.startedAt ?? 0 };
}

/**
 * Tracks which processes descend from which child. Each process is read once, so a scan of a busy machine costs little
 * more than listing /proc.
 */
export class ProcessTrees {
  readonly trees = new Map<number, Tree>();
  #seen = new Map<number, { startedAt: number; tree: Tree | undefined }>();
  #scannedAt = -Infinity;

  /** The pids of a child and its descendants, from a scan at most `maxAge` milliseconds old. */
  pidsOf(tree: Tree, maxAge = 0): number[] {
    if (now() - this.#scannedAt >= maxAge) this.#scan();
    const pids = [];
    for (const [pid, seen] of this.#seen) if (seen.tree === tree) pids.push(pid);
    return pids;
  }

  /** The tree's live processes, oldest first. */
  membersOf(tree: Tree): Member[] {
    return this.pidsOf(tree)
      .flatMap((pid) => {
        const stat = statOf(pid);
        return stat && !stat.dead && stat.startedAt === this.#seen.get(pid)?.startedAt ? { pid, ...stat } : [];
      })
      .sort((a, b) => a.startedAt - b.startedAt);
  }

  /**
   * Sends SIGKILL to a child and all its descendants. Resolves when they are gone, or after `KILL_TIMEOUT` if some
   * cannot be killed, such as another user's. Without /proc, it kills only the child's process group.
   */
  async kill(tree: Tree): Promise<void> {
    const giveUpAt = now() + KILL_TIMEOUT;
    // Windows has no process groups.
    const group = process.platform === 'win32' ? tree.pid : -tree.pid;
    for (let pause = 2; ; pause = Math.min(pause * 1.5, 50)) {
      // List the descendants first, because the kill breaks the links to their parents.
      const alive = this.membersOf(tree).map(({ pid }) => pid);
      for (const pid of [group, ...alive]) orElse(() => process.kill(pid, 'SIGKILL'), false);
      if (alive.length === 0 || now() > giveUpAt) return;
      await sleep(pause);
    }
  }

  #scan(): void {
    const before = this.#seen;
    const trustsPids = now() - this.#scannedAt < SAME_PROCESS_WITHIN;
    const unassigned = new Map<number, ProcessStat>();
    this.#scannedAt = now();
    this.#seen = new Map();
    for (const pid of listPids()) {
      const known = before.get(pid);
      const stat = known && trustsPids && !this.#isNewRoot(pid, known.tree) ? undefined : statOf(pid);
      if (known && (!stat || stat.startedAt === known.startedAt)) this.#seen.set(pid, known);
      else if (stat) unassigned.set(pid, stat);
    }
    const assign = (pid: number): Tree | undefined => {
      const stat = unassigned.get(pid);
      if (!stat) return this.#seen.get(pid)?.tree;
      unassigned.delete(pid);
      const { startedAt, parent, session } = stat;
      const tree =
        this.#findByLeader(pid, stat) ??
        assign(parent) ??
        this.#findByLeader(session, stat) ??
        this.#findByTag(pid, stat);
      // A process whose parent died during the scan is not recorded, so that the next scan tries again to find its
      // tree.
      if (tree || parent === 0 || this.#seen.has(parent) || !trustsPids) this.#seen.set(pid, { startedAt, tree });
      return tree;
    };
    for (const pid of unassigned.keys()) assign(pid);
  }

  #isNewRoot(pid: number, seenIn: Tree | undefined): boolean {
    return (this.trees.get(pid) ?? seenIn) !== seenIn;
  }

  #findByLeader(leader: number, { startedAt }: ProcessStat): Tree | undefined {
    const tree = this.trees.get(leader);
    return tree && startedAt >= tree.startedAt ? tree : undefined;
  }

  #findByTag(pid: number, { startedAt }: ProcessStat): Tree | undefined {
    const older = [...this.trees.values()].filter((tree) => tree.startedAt <= startedAt);
    if (older.length === 0) return undefined;
    const limitsAndEnv = readProc(pid, 'limits') + readProc(pid, 'environ');
    return older.find(
      ({ tag }) => limitsAndEnv.includes(` ${tag} `) || limitsAndEnv.includes(`${TAG_VARIABLE}=${tag}\0`),
    );
  }
}
