import { basename, join, resolve } from 'node:path';
import { untrustedPaths } from '../../catalog/discover.ts';
import { compileAndImportDefault } from '../../child/import.ts';
import { DASHBOARD_CHECKS } from '../../dashboard/options.ts';
import { messageOf, UsageError } from '../../job/errors/classes.ts';
import { checkOptions } from '../../job/options/check.ts';
import { WORKER_CHECKS, type WorkerOptions } from '../../worker/options.ts';

/** Compiles, runs and checks the config file of the project in `root`. */
export async function importConfig(file: string, root: string): Promise<WorkerOptions> {
  try {
    const config = (await compileAndImportDefault(file, untrustedPaths(join(root, 'runners')))) as WorkerOptions;
    const { runners } = checkOptions(config, { ...WORKER_CHECKS, ...DASHBOARD_CHECKS });
    return runners ? { ...config, runners: resolve(root, runners) } : config;
  } catch (error) {
    throw new UsageError(`${basename(file)}: ${messageOf(error)}`);
  }
}
