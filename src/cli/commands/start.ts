import { isatty } from 'node:tty';
import type { Command } from 'commander';
import { boolean } from '../../job/check.ts';
import { now } from '../../job/clock.ts';
import { Worker } from '../../worker/worker.ts';
import { readFlags } from '../flags.ts';
import { readSettings } from '../settings.ts';
import { holdYoungGeneration } from '../young-generation.ts';

/** npm passes a signal on to a process that has had it from the terminal already. That is not a second signal. */
const ECHO = 100;

export async function start(command: Command): Promise<void> {
  const {
    values: { once = false, ...values },
    label,
  } = readFlags(command);
  const exitWhenIdle = boolean(once, label('once'));
  const options = await readSettings(command, { values, label });
  const wasOnTerminal = isatty(1);
  const logger = options.logger ?? (wasOnTerminal ? (await import('../readable-log.ts')).readableLog() : undefined);
  holdYoungGeneration();
  const worker = new Worker({ ...options, logger });

  let firstSignalAt: number | undefined;
  const signalled = new Promise<void>((resolve) => {
    const stop = () => {
      firstSignalAt ??= now();
      resolve(worker.stop({ now: now() - firstSignalAt > ECHO }));
    };
    // The same signal comes when the worker's terminal is closed.
    const hangUp = () => (wasOnTerminal && !isatty(1) ? stop() : worker.reload().catch(() => {}));
    process.on('SIGTERM', stop).on('SIGINT', stop).on('SIGHUP', hangUp);
  });
  const finished = async () => {
    await worker.start().catch((error) => firstSignalAt ?? Promise.reject(error));
    if (firstSignalAt !== undefined) return signalled;
    if (!exitWhenIdle) return worker.stopped();
    await worker.idle();
    await worker.stop();
  };
  await Promise.race([signalled, finished()]);
}
