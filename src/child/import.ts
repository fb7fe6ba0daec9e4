import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { type CheckedTask, checkTask } from '../job/api/task.ts';
import { UsageError } from '../job/errors/classes.ts';
import type { ModuleRef } from './protocol.ts';

/** Loaded late, since plain JavaScript needs no hooks. */
export function hooks(): typeof import('../loader/index.ts') {
  return createRequire(import.meta.url)('../loader/bundle.cjs');
}

export async function importDefault({ entry, build }: ModuleRef): Promise<unknown> {
  if (build === undefined) return defaultOf((await import(pathToFileURL(entry).href)).default);
  hooks().useBuilds(build);
  return defaultOf(await hooks().importBuilt(entry));
}

/** For a process that is not a child. No code may come from the `forbidden` folders. */
export async function compileAndImportDefault(file: string, forbidden?: string[]): Promise<unknown> {
  return defaultOf(await hooks().compileAndImport(file, forbidden));
}

/** CommonJS that was compiled from `export default` nests it once more. */
export function defaultOf(exported: unknown): unknown {
  return Object(exported).__esModule ? Object(exported).default : exported;
}

export function taskFromExport(exported: unknown): CheckedTask {
  if (exported !== undefined) return checkTask(exported);
  throw new UsageError('It has no default export. Export a task, or start its name with _ if it is not one');
}
