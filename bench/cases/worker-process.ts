import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { CONCURRENCY, type Servers } from '../contenders/contender.ts';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Measures while `runner start` is running. */
export async function withWorkerProcess(
  { databaseUrl }: Servers,
  runners: string,
  flags: string[],
  measure: (pid: number) => Promise<number>,
): Promise<number> {
  const options = ['--database-url', databaseUrl, '--runners', runners, '--concurrency', `${CONCURRENCY}`, ...flags];
  const worker = execa(process.execPath, [CLI, 'start', ...options], { stdout: 'ignore', stderr: 'inherit' });
  try {
    return await measure(worker.pid as number);
  } finally {
    worker.kill('SIGTERM');
    await worker;
  }
}
