import { pathToFileURL } from 'node:url';
import { captureError } from '../job/capture.ts';
import { UsageError } from '../job/errors.ts';
import { type CheckedTask, checkTask } from '../job/task.ts';
import { frame, type ModuleRef, Report } from './protocol.ts';
import { report } from './report.ts';

const tasks = new Map<string, CheckedTask>();

export function loadedTask({ entry }: ModuleRef): CheckedTask | undefined {
  return tasks.get(entry);
}

/** If it fails, the worker is told and retires this child: Node never retries a failed import. */
export async function loadTask(module: ModuleRef): Promise<CheckedTask | undefined> {
  report(frame(Report.Loading));
  try {
    const exported = await importDefault(module);
    if (exported === undefined) {
      throw new UsageError('It has no default export. Export a task, or start its name with _ if it is not one');
    }
    tasks.set(module.entry, checkTask(exported));
  } catch (error) {
    report(frame(Report.Unloadable, captureError(error)));
  }
  return loadedTask(module);
}

export async function importDefault({ entry, compiled }: ModuleRef): Promise<unknown> {
  if (compiled) process.setSourceMapsEnabled(true);
  const { default: exported } = await import(pathToFileURL(entry).href);
  // CommonJS that was compiled from `export default` nests it once more.
  return exported?.__esModule ? exported.default : exported;
}
