// How fast jobs flow beside others that must wait.
import { Queue } from 'pg-runner';
import { BUSY_KEY, type Contender, type Setup } from '../contenders/contender.ts';
import { drain } from './speed.ts';

const BATCH = 10_000;

function drainBeside(waiting: number, job: Parameters<Queue['addMany']>[0][number]) {
  return async (contender: Contender, count: number, setup: Setup): Promise<number> => {
    const queue = new Queue({ databaseUrl: setup.databaseUrl });
    for (let added = 0; added < waiting; added += BATCH) await queue.addMany(Array(BATCH).fill(job));
    await queue.close();
    return drain(contender, count, setup);
  };
}

export const drainBehindBusyKey = drainBeside(100_000, { task: 'serial', key: BUSY_KEY });
export const drainBeforeTomorrow = drainBeside(1_000_000, { task: 'plain', delay: '1d' });
