import { basename, join, resolve } from 'node:path';
import { Compiler } from '../catalog/compiler.ts';
import { untrustedPaths } from '../catalog/discover.ts';
import { importDefault } from '../child/import.ts';
import { DASHBOARD_CHECKS } from '../dashboard/options.ts';
import { checkOptions } from '../job/check.ts';
import { messageOf, UsageError } from '../job/errors.ts';
import { makeScratch, removeFolder } from '../pool/folders.ts';
import { WORKER_CHECKS, type WorkerOptions } from '../worker/options.ts';

/** Compiles, runs and checks the config file of the project in `root`. */
export async function importConfig(file: string, root: string): Promise<WorkerOptions> {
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
