// Readers for Linux's /proc. Each returns an empty value for a process that is gone, and on other systems.
import { closeSync, openSync, readdirSync, readSync, writeFileSync } from 'node:fs';
import { orElse } from '../../util/or-else.ts';

/** A pid, or the path from /proc to a process's folder in a sandbox's own /proc. */
export type ProcId = number | string;

export interface ProcessStat {
  dead: boolean;
  /** It is on a core, or is waiting for one. */
  runnable: boolean;
  /** A signal has stopped it. */
  stopped: boolean;
  parent: number;
  session: number;
  /** In the kernel's ticks since boot, a hundred to the second. */
  startedAt: number;
  /** Processor time in ticks. */
  cpu: number;
  /** The same for the subprocesses that it has waited for, and for theirs. */
  reapedCpu: number;
}

const buffer = Buffer.allocUnsafeSlow(256 * 1024);

/** One read, with none of the allocation that `readFileSync` spends on a file of unknown size. */
export function readProc(pid: ProcId, file: string): string {
  return orElse(() => {
    const descriptor = openSync(`/proc/${pid}/${file}`, 'r');
    try {
      return buffer.toString('latin1', 0, readSync(descriptor, buffer));
    } finally {
      closeSync(descriptor);
    }
  }, '');
}

export function writeProc(pid: number, file: string, value: number): void {
  orElse(() => writeFileSync(`/proc/${pid}/${file}`, String(value), { flag: 'r+' }), undefined);
}

/** Every process, or the threads of one. */
export function listPids(threadsOf?: ProcId): number[] {
  return pidsIn(threadsOf ? `/proc/${threadsOf}/task` : '/proc');
}

/** The pids in a folder of a proc file system, lowest first. */
export function pidsIn(folder: string): number[] {
  return orElse(() => readdirSync(folder), [])
    .map(Number)
    .filter(Boolean)
    .sort((a, b) => a - b);
}

export function statOf(pid: ProcId): ProcessStat | undefined {
  const text = readProc(pid, 'stat');
  if (text === '') return undefined;
  // The fields of proc_pid_stat(5) that follow the name, which may itself hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  return {
    // A main thread may exit alone, and leave the others running.
    dead: (fields[0] === 'Z' || fields[0] === 'X') && Number(fields[17]) <= 1,
    runnable: fields[0] === 'R',
    stopped: fields[0] === 'T',
    parent: Number(fields[1]),
    session: Number(fields[3]),
    startedAt: Number(fields[19]),
    cpu: Number(fields[11]) + Number(fields[12]),
    reapedCpu: Number(fields[13]) + Number(fields[14]),
  };
}

/** Reads a file of lines such as "VmRSS: 12 kB", and returns a function that looks up one size in bytes. */
export function sizesOf(pid: ProcId, file: 'status' | 'smaps_rollup'): (name: string) => number {
  let text = readProc(pid, file);
  if (!text.includes(' kB')) text = readProc(`${pid}/task/${listPids(pid).at(-1)}`, file);
  return (name) => {
    const at = text.indexOf(`\n${name}:`);
    return at < 0 ? 0 : Number.parseInt(text.slice(at + name.length + 2, at + 40), 10) * 1024;
  };
}
