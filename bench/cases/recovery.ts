import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Contender } from '../contenders/contender.ts';
import { checkEachRanOnce, lastJobHasStarted, now, until } from './notes.ts';
import { startOtherWorker } from './worker-process.ts';

/** Seconds from SIGKILL to a worker and its children until the job that it was running starts on its replacement. */
export async function recovery(contender: Contender): Promise<number> {
  await contender.add({ n: 0, last: true, hangsOnce: true });
  const doomed = startOtherWorker();
  await until(() => existsSync(join(process.env.BENCH_NOTES as string, 'hung')));
  void doomed.kill();
  const killedAt = now();
  await contender.startWorker();
  await until(lastJobHasStarted, 20);
  const took = now() - killedAt;
  await checkEachRanOnce(1);
  return took / 1000;
}
