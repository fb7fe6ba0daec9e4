import { statSync } from 'node:fs';
import { join } from 'node:path';
import { glob } from 'tinyglobby';
import { identifier } from '../job/check.ts';
import { DiscoveryError } from '../job/errors.ts';

export interface TaskFile {
  /** Its path in the runners folder, without the extension. */
  name: string;
  file: string;
}

const NOT_TASKS = ['**/_*', '**/_*/**', '**/node_modules/**', '**/*.test.*', '**/*.spec.*', '**/*.d.{ts,mts,cts}'];

export async function discoverTasks(folder: string): Promise<TaskFile[]> {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new DiscoveryError(`There is no runners folder at ${folder}. Create it, or name another with --runners`);
  }
  const paths = await glob('**/*.{ts,mts,cts,js,mjs,cjs}', {
    cwd: folder,
    ignore: NOT_TASKS,
    caseSensitiveMatch: false,
  });
  const tasks = new Map<string, TaskFile>();
  for (const path of paths.sort()) {
    const name = identifier(path.replace(/\.\w+$/, ''), "A task's path");
    const file = join(folder, path);
    const other = tasks.get(name);
    if (other) throw new DiscoveryError(`Two files are both the task "${name}": ${other.file} and ${file}. Keep one`);
    tasks.set(name, { name, file });
  }
  return [...tasks.values()];
}

export const UNTRUSTED = 'Modules under untrusted/ only ever run in a sandbox, and this version has none';

export function isUntrusted(name: string): boolean {
  return /^untrusted\//i.test(name);
}
