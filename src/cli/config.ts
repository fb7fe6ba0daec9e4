import { existsSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { checkOptions } from '../job/check.ts';
import { messageOf, UsageError } from '../job/errors.ts';
import { makeScratch, removeFolder } from '../pool/folders.ts';
import { projectRoot } from '../store/target.ts';
import { WORKER_CHECKS, type WorkerOptions } from '../worker/options.ts';

const EXTENSIONS = ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'];

/** The default export of `runner.config.ts` beside the nearest package.json, if there is one. */
export async function loadConfig(): Promise<WorkerOptions> {
  const root = projectRoot();
  const [file, other] = EXTENSIONS.map((extension) => join(root, `runner.config.${extension}`)).filter(existsSync);
  if (!file) return {};
  if (other) throw new UsageError(`Both ${file} and ${other} exist. Keep one`);
  const [{ Compiler }, { importDefault }] = await Promise.all([
    import('../catalog/compiler.ts'),
    import('../child/import.ts'),
  ]);
  const scratch = makeScratch();
  try {
    const config = (await importDefault(await new Compiler(scratch).compile(file))) as WorkerOptions;
    const { runners } = checkOptions(config, WORKER_CHECKS);
    return runners ? { ...config, runners: resolve(root, runners) } : config;
  } catch (error) {
    throw new UsageError(`${basename(file)}: ${messageOf(error)}`);
  } finally {
    await removeFolder(scratch);
  }
}
