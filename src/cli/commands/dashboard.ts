import { once } from 'node:events';
import type { Command } from 'commander';
import { DASHBOARD_CHECKS, DASHBOARD_PORT, SERVER_CHECKS } from '../../dashboard/options.ts';
import { serveDashboard } from '../../dashboard/server.ts';
import { checkOptions } from '../../job/options/check.ts';
import { resolveTarget } from '../../store/target/target.ts';
import { withClient } from '../connect.ts';
import { say } from '../output/terminal.ts';
import { loadConfig } from '../settings/config.ts';
import { readConnection } from '../settings/connection-options.ts';
import { readFlags } from '../settings/flags.ts';

export async function dashboard(command: Command): Promise<void> {
  const { values, label } = readFlags(command, 'RUNNER_DASHBOARD');
  const config = checkOptions((await loadConfig()).dashboard, DASHBOARD_CHECKS);
  // Connect first, so that a wrong database is reported on the terminal and not only on the page.
  await withClient(command, ({ database }) => database.ready());
  const { url, close } = await serveDashboard(resolveTarget(await readConnection(command)), {
    port: config.dashboard ?? DASHBOARD_PORT,
    host: config.dashboardHost,
    token: config.dashboardToken,
    ...checkOptions(values, SERVER_CHECKS, label),
  });
  say(`The dashboard is at ${url}`);
  await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  await close();
}
