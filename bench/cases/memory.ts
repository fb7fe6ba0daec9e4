import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import type { Contender, Setup } from '../contenders/contender.ts';
import { fill } from './jobs.ts';
import { checkEachRanOnce, lastJobHasStarted, until } from './notes.ts';
import { withWorkerProcess } from './worker-process.ts';

const RUNNERS = fileURLToPath(new URL('../tasks', import.meta.url));

function megabytes(pid: number | undefined, field: 'VmHWM' | 'VmRSS'): number {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/** Runs `count` jobs with `runner start`, its logging on, and measures before the worker stops. */
async function afterJobs(contender: Contender, count: number, setup: Setup, measure: (pid: number) => number) {
  await fill(contender, count);
  return withWorkerProcess(setup, RUNNERS, [], async (pid) => {
    await until(lastJobHasStarted, 50);
    await until(contender.isSettled, 50);
    await checkEachRanOnce(count);
    return measure(pid);
  });
}

/** The worker's peak resident megabytes. */
export function workerMemory(contender: Contender, count: number, setup: Setup): Promise<number> {
  return afterJobs(contender, count, setup, (pid) => megabytes(pid, 'VmHWM'));
}

/** Resident megabytes of the largest child, idle with its TypeScript task loaded, above those of a bare Node. */
export async function childMemory(contender: Contender, count: number, setup: Setup): Promise<number> {
  const bare = execa(process.execPath, ['-e', 'setTimeout(() => {}, 2000)']);
  await sleep(1000);
  const baseline = megabytes(bare.pid, 'VmRSS');
  await bare;
  return afterJobs(contender, count, setup, (pid) => {
    const below = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim().split(' ').map(Number);
    const children = below.filter((child) => readFileSync(`/proc/${child}/cmdline`, 'utf8').includes('child/main.cjs'));
    return Math.max(...children.map((child) => megabytes(child, 'VmRSS'))) - baseline;
  });
}
