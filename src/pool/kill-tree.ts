import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { orElse } from '../job/capture.ts';

/** Set in each child, and inherited by whatever it starts. It is how an orphan that left the group is recognised. */
export const MARK_VARIABLE = 'PG_RUNNER_CHILD';

const PATIENCE = 5000;

/** A child that leads its own session. */
export interface Tree {
  pid: number;
  mark: string;
  /** In the kernel's ticks since boot. No older process can be below it. */
  startedAt: number;
}

interface ProcessStat {
  pid: number;
  dead: boolean;
  parent: number;
  session: number;
  startedAt: number;
}

export function treeOf(pid: number, mark: string): Tree {
  return { pid, mark, startedAt: statOf(pid)?.startedAt ?? 0 };
}

/**
 * Sends SIGKILL to a child and everything below it, and resolves when they are gone. Returns any that would not die,
 * such as another user's. Without /proc, it reaches the child's process group only.
 */
export async function killTree(tree: Tree): Promise<number[]> {
  const known = new Set([tree.pid]);
  const giveUpAt = Date.now() + PATIENCE;
  for (let pause = 1; ; pause = Math.min(pause * 2, 50)) {
    // Looked for before the kill, which cuts the links to their parents.
    const alive = membersOf(tree, known);
    for (const pid of [-tree.pid, ...alive]) orElse(() => process.kill(pid, 'SIGKILL'), false);
    if (alive.length === 0 || Date.now() > giveUpAt) return alive;
    await sleep(pause);
  }
}

function membersOf({ mark, startedAt }: Tree, known: Set<number>): number[] {
  const candidates = orElse(() => readdirSync('/proc'), [])
    .flatMap((name) => (/^\d+$/.test(name) ? (statOf(Number(name)) ?? []) : []))
    .filter((stat) => stat.startedAt >= startedAt && !stat.dead);
  for (const { pid } of candidates) {
    if (orElse(() => readFileSync(`/proc/${pid}/environ`).includes(`${MARK_VARIABLE}=${mark}\0`), false))
      known.add(pid);
  }
  for (let size = 0; size < known.size; ) {
    size = known.size;
    for (const { pid, parent, session } of candidates) if (known.has(parent) || known.has(session)) known.add(pid);
  }
  return candidates.map(({ pid }) => pid).filter((pid) => known.has(pid));
}

function statOf(pid: number): ProcessStat | undefined {
  const text = orElse(() => readFileSync(`/proc/${pid}/stat`, 'latin1'), '');
  if (text === '') return undefined;
  // The fields of proc_pid_stat(5) that follow the name, which may itself hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  return {
    pid,
    dead: fields[0] === 'Z' || fields[0] === 'X',
    parent: Number(fields[1]),
    session: Number(fields[3]),
    startedAt: Number(fields[19]),
  };
}
