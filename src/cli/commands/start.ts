import type { Command } from 'commander';
import { boolean } from '../../job/check.ts';
import { Worker } from '../../worker/worker.ts';
import { readFlags } from '../flags.ts';
import { readSettings } from '../settings.ts';
import { holdYoungGeneration } from '../young-generation.ts';

export async function start(command: Command): Promise<void> {
  const {
    values: { once = false, ...values },
    label,
  } = readFlags(command);
  const exitWhenIdle = boolean(once, label('once'));
  const options = await readSettings(command, { values, label });
  const logger =
    options.logger ?? (process.stdout.isTTY ? (await import('../readable-log.ts')).readableLog() : undefined);
  holdYoungGeneration();
  const worker = new Worker({ ...options, logger });

  let signals = 0;
  const signalled = new Promise<void>((resolve) => {
    const stop = () => resolve(worker.stop({ now: ++signals > 1 }));
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
  const finished = async () => {
    await worker.start();
    if (!exitWhenIdle || signals > 0) return signalled;
    await worker.idle();
    await worker.stop();
  };
  await Promise.race([signalled, finished()]);
}
