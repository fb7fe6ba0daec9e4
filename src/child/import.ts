import { pathToFileURL } from 'node:url';
import { UsageError } from '../job/errors.ts';
import { type CheckedTask, checkTask } from '../job/task.ts';
import type { ModuleRef } from './protocol.ts';

export async function importDefault({ entry, compiled }: ModuleRef): Promise<unknown> {
  if (compiled) process.setSourceMapsEnabled(true);
  const { default: exported } = await import(pathToFileURL(entry).href);
  // CommonJS that was compiled from `export default` nests it once more.
  return exported?.__esModule ? exported.default : exported;
}

export function taskFromExport(exported: unknown): CheckedTask {
  if (exported !== undefined) return checkTask(exported);
  throw new UsageError('It has no default export. Export a task, or start its name with _ if it is not one');
}
