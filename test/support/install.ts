import { cpSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { execaSync } from 'execa';
import { ROOT } from './project.ts';

/** Puts a copy of the package and its dependencies into a project, as npm would. Gives the path of its CLI. */
export function installInto(folder: string, owner?: { uid: number; gid: number }): string {
  const own = join(folder, 'node_modules/pg-runner');
  rmSync(own);
  for (const name of ['dist', 'migrations', 'package.json'])
    cpSync(join(ROOT, name), join(own, name), { recursive: true });
  const [, ...packages] = execaSync({ cwd: ROOT, lines: true })`npm ls --omit=dev --all --parseable`.stdout;
  for (const path of packages) cpSync(path, join(folder, relative(ROOT, path)), { recursive: true });
  if (owner) execaSync('chown', ['-hR', `${owner.uid}:${owner.gid}`, folder]);
  return join(own, 'dist/cli/main.js');
}
