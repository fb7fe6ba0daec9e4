import { isatty } from 'node:tty';
import type { Command } from 'commander';
import { DASHBOARD_CHECKS } from '../../dashboard/options.ts';
import { boolean, checkOptions } from '../../job/options/check.ts';
import { resolveTarget } from '../../store/target/target.ts';
import { now } from '../../util/clock.ts';
import { Worker } from '../../worker/worker.ts';
import { reloadableGrants } from '../grants/reloadable.ts';
import { say } from '../output/terminal.ts';
import { loadConfig, splitOptions } from '../settings/config.ts';
import { readFlags } from '../settings/flags.ts';
import { readSettings } from '../settings/settings.ts';
import { capYoungGeneration } from '../young-generation.ts';

/**
 * npm forwards a signal that the process has already had from the terminal. A repeat within this many milliseconds is
 * not a second signal.
 */
const DUPLICATE_SIGNAL_WINDOW = 100;

export async function start(command: Command): Promise<void> {
  const {
    values: { once = false, ...values },
    label,
  } = readFlags(command);
  const exitWhenIdle = boolean(once, label('once'));
  const flags = splitOptions(values);
  const options = await readSettings(command, { values: { ...flags.worker }, label });
  const {
    dashboard: port,
    dashboardHost: host,
    dashboardToken: token,
  } = {
    ...checkOptions((await loadConfig()).dashboard, DASHBOARD_CHECKS),
    ...checkOptions(flags.dashboard, DASHBOARD_CHECKS, label),
  };
  const wasOnTerminal = isatty(1);
  const logger =
    options.logger ?? (wasOnTerminal ? (await import('../output/readable-log.ts')).readableLog() : undefined);
  capYoungGeneration();
  const worker = new Worker({ ...options, logger, sandbox: reloadableGrants(options.sandbox) });
  const dashboard =
    port === undefined
      ? undefined
      : await (await import('../../dashboard/server.ts')).serveDashboard(resolveTarget(options), { port, host, token });
  if (dashboard) say(`The dashboard is at ${dashboard.url}`);

  let firstSignalAt: number | undefined;
  const signalled = new Promise<void>((resolve, reject) => {
    const stop = () => {
      firstSignalAt ??= now();
      worker.stop({ now: now() - firstSignalAt > DUPLICATE_SIGNAL_WINDOW }).then(resolve, reject);
    };
    // SIGHUP asks for a reload, but it is also sent when the worker's terminal closes, and then the worker stops.
    const hangUp = () => (wasOnTerminal && !isatty(1) ? stop() : worker.reload().catch(() => {}));
    process.on('SIGTERM', stop).on('SIGINT', stop).on('SIGHUP', hangUp);
  });
  const finished = async () => {
    await worker.start().catch((error) => firstSignalAt ?? Promise.reject(error));
    if (firstSignalAt !== undefined) return signalled;
    if (worker.metricsUrl) say(`Metrics are at ${worker.metricsUrl}`);
    if (!exitWhenIdle) return worker.stopped();
    await worker.idle();
    await worker.stop();
  };
  await Promise.race([signalled, finished()]).finally(() => dashboard?.close());
}
