import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { CONCURRENCY, type Setup } from '../contenders/contender.ts';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
export const SPIN = fileURLToPath(new URL('../spin.js', import.meta.url));
const WORK = fileURLToPath(new URL('../work.ts', import.meta.url));

/** Measures while `runner start` is running. */
export async function withWorkerProcess<T>(
  { databaseUrl }: Pick<Setup, 'databaseUrl'>,
  runners: string,
  flags: string[],
  measure: (pid: number) => Promise<T>,
): Promise<T> {
  const options = ['--database-url', databaseUrl, '--runners', runners, '--concurrency', `${CONCURRENCY}`, ...flags];
  const worker = execa(process.execPath, [CLI, 'start', ...options], { stdout: 'ignore', stderr: 'inherit' });
  try {
    return await measure(worker.pid as number);
  } finally {
    worker.kill('SIGTERM');
    await worker;
  }
}

/** Starts this measurement's contender as a worker and nothing else, in a process group of its own. */
export function startOtherWorker() {
  const worker = execa(process.execPath, [WORK, process.argv[2] as string], {
    detached: true,
    reject: false,
    stdout: 'ignore',
    stderr: 'inherit',
  });
  const pid = worker.pid as number;
  return { pid, kill: () => process.kill(-pid, 'SIGKILL') && worker };
}

export async function withOtherWorkers<T>(count: number, measure: (pids: number[]) => Promise<T>): Promise<T> {
  const workers = Array.from({ length: count }, startOtherWorker);
  return measure(workers.map(({ pid }) => pid)).finally(() => Promise.all(workers.map(({ kill }) => kill())));
}
