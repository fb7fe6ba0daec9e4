import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { nodeRequire } from './package.ts';

/**
 * The flags that a Node process needs in order to load this package, when it does not inherit `NODE_OPTIONS`. Under
 * Yarn Plug'n'Play packages are zip files, which only Yarn's hooks can read. Elsewhere there are none.
 */
export function plugNPlayFlags(): string[] {
  if (!process.versions.pnp) return [];
  const hooks = nodeRequire(import.meta.url).resolve('pnpapi');
  const loader = join(dirname(hooks), '.pnp.loader.mjs');
  return ['--require', hooks, ...(existsSync(loader) ? ['--experimental-loader', pathToFileURL(loader).href] : [])];
}
