import { pathToFileURL } from 'node:url';

/** Loads a module with the test framework's loader. The CommonJS build has `import-task.cts` in place of this. */
export function importTask(file: string): Promise<{ default?: unknown }> {
  return import(pathToFileURL(file).href);
}
