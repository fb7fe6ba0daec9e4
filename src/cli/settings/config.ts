import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { DashboardOptions } from '../../dashboard/options.ts';
import { UsageError } from '../../job/errors/classes.ts';
import { projectRoot } from '../../store/target/target.ts';
import { CONFIG_FILES } from '../../util/project-files.ts';
import type { WorkerOptions } from '../../worker/options.ts';

interface Config {
  worker: WorkerOptions;
  dashboard: DashboardOptions;
}

let loaded: Promise<Config> | undefined;

/** The default export of `runner.config.ts` beside the nearest package.json, if there is one. */
export function loadConfig(): Promise<Config> {
  loaded ??= readConfig().then(splitOptions);
  return loaded;
}

export function splitOptions({
  dashboard,
  dashboardHost,
  dashboardToken,
  ...worker
}: WorkerOptions & DashboardOptions): Config {
  return { worker, dashboard: { dashboard, dashboardHost, dashboardToken } };
}

export async function readConfig(root = projectRoot()): Promise<WorkerOptions> {
  const [file, other] = CONFIG_FILES.map((name) => join(root, name)).filter(existsSync);
  if (!file) return {};
  if (other) throw new UsageError(`Both ${file} and ${other} exist. Keep one`);
  return (await import('./config-file.ts')).importConfig(file, root);
}
