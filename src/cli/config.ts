import { existsSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { DASHBOARD_CHECKS, type DashboardOptions } from '../dashboard/options.ts';
import { checkOptions } from '../job/check.ts';
import { messageOf, UsageError } from '../job/errors.ts';
import { CONFIG_FILES } from '../job/project-files.ts';
import { makeScratch, removeFolder } from '../pool/folders.ts';
import { projectRoot } from '../store/target.ts';
import { WORKER_CHECKS, type WorkerOptions } from '../worker/options.ts';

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

async function readConfig(): Promise<WorkerOptions> {
  const root = projectRoot();
  const [file, other] = CONFIG_FILES.map((name) => join(root, name)).filter(existsSync);
  if (!file) return {};
  if (other) throw new UsageError(`Both ${file} and ${other} exist. Keep one`);
  const [{ Compiler }, { untrustedPaths }, { importDefault }] = await Promise.all([
    import('../catalog/compiler.ts'),
    import('../catalog/discover.ts'),
    import('../child/import.ts'),
  ]);
  const scratch = makeScratch();
  try {
    const compiler = new Compiler(scratch, undefined, untrustedPaths(join(root, 'runners')));
    const config = (await importDefault(await compiler.compile(file))) as WorkerOptions;
    const { runners } = checkOptions(config, { ...WORKER_CHECKS, ...DASHBOARD_CHECKS });
    return runners ? { ...config, runners: resolve(root, runners) } : config;
  } catch (error) {
    throw new UsageError(`${basename(file)}: ${messageOf(error)}`);
  } finally {
    await removeFolder(scratch);
  }
}
