import { captureError } from '../job/capture.ts';
import type { CheckedTask } from '../job/task.ts';
import { importDefault, taskFromExport } from './import.ts';
import { frame, type ModuleRef, Report } from './protocol.ts';
import { report } from './report.ts';

const { rss } = process.memoryUsage;
const tasks = new Map<string, CheckedTask>();

export function loadedTask({ entry }: ModuleRef): CheckedTask | undefined {
  return tasks.get(entry);
}

/** If it fails, the worker is told and retires this child: Node never retries a failed import. */
export async function loadTask(module: ModuleRef): Promise<CheckedTask | undefined> {
  report(frame(Report.Loading));
  try {
    const before = rss();
    tasks.set(module.entry, taskFromExport(await importDefault(module)));
    report(frame(Report.Loaded, Math.max(rss() - before, 0)));
  } catch (error) {
    report(frame(Report.Unloadable, captureError(error)));
  }
  return loadedTask(module);
}
