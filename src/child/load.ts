import type { CheckedTask } from '../job/api/task.ts';
import { captureError } from '../job/errors/capture.ts';
import { orElse } from '../util/or-else.ts';
import { hooks, importDefault, taskFromExport } from './import.ts';
import { frame, type ModuleRef, Report } from './protocol.ts';
import { report } from './report.ts';

const { rss } = process.memoryUsage;
const tasks = new Map<string, CheckedTask>();

export function loadedTasks(): CheckedTask[] {
  return [...tasks.values()];
}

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
    report(frame(Report.Unloadable, captureError(explained(error, module))));
  }
  return loadedTask(module);
}

/** Adds what Node leaves out: where a syntax error is, or which setting of the project's is in the way. */
function explained(error: unknown, { entry }: ModuleRef): unknown {
  if (!(error instanceof Error)) return error;
  if (error.message.includes('does not provide an export named')) {
    error.message += `. If that is a type, use "import type" or "export type", as the tsconfig's "isolatedModules" and "verbatimModuleSyntax" require`;
  } else if (/^Cannot access .* before initialization/.test(error.message)) {
    error.message += `. Either files import each other, and "emitDecoratorMetadata" or other code uses a class too early, or an import stands below its use, where "module" makes it CommonJS`;
  } else if ('code' in error && error.code === 'ERR_REQUIRE_ASYNC_MODULE') {
    error.message += '\nA file is CommonJS unless its package.json has "type": "module", or its name ends in .mts';
  } else if (error instanceof SyntaxError) {
    const found = orElse(() => hooks().findSyntaxError(entry), undefined);
    if (found) return Object.assign(new SyntaxError(found), { stack: undefined });
  }
  return error;
}
