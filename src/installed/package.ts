// The worker, the compiler and PGlite start processes from files and read files beside them, so they only work as
// installed. They are reached through here, by paths that neither a bundler nor Jest can follow.
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { runInThisContext } from 'node:vm';
import { UsageError } from '../job/errors/classes.ts';
import { orElse } from '../util/or-else.ts';

/** Jest gives its tests a copy of `process` and its own `node:module`. A script runs outside all that. */
export function nodeRequire(from: string): NodeJS.Require {
  return (runInThisContext('process') as NodeJS.Process).getBuiltinModule('node:module').createRequire(from);
}

/** The folder of this package. In a bundle `import.meta.url` is the bundle's, the original file's, or missing. */
function findRoot(): string | undefined {
  for (const from of [import.meta.url, `${process.cwd()}/`]) {
    const manifest = orElse(() => nodeRequire(from).resolve('pg-runner/package.json'), undefined);
    if (manifest) return dirname(manifest);
  }
  return undefined;
}

/** Imports a file of `dist/` with Node's own loader. `feature` names what needs it, for the error. */
export async function importInstalled<Module>(file: string, feature: string): Promise<Module> {
  const root = findRoot();
  if (!root) {
    throw new UsageError(
      `${feature} cannot run from a bundle alone, and the package pg-runner is not installed where ${process.cwd()} ` +
        'can find it. Install it there. A Queue on a Postgres server (DATABASE_URL) needs only the bundle',
    );
  }
  const loader = [root, 'dist/installed/import.cjs'].join('/');
  return nodeRequire(loader)(loader)(pathToFileURL([root, 'dist', file].join('/')).href);
}
