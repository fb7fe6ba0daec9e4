// The mounts for a sandbox whose grant names its packages.
import { join } from 'node:path';
import { up as ancestorsOf } from 'empathic/walk';
import { nearestManifest } from '../../compiler/files.ts';
import { UsageError } from '../../job/errors/classes.ts';
import { SCRIPT_COMPILER } from '../../job/runtime/load-script.ts';
import { packageFolder } from '../../pool/process/release.ts';
import type { Mount } from '../../pool/sandbox/sandbox.ts';
import { isWithin, realPath } from '../../util/paths.ts';
import { isFolder } from './dependencies.ts';

/** Those of this package's dependencies that a child or the compiler can load. */
const OWN_NEEDS = [
  SCRIPT_COMPILER,
  ...['acorn', 'acorn-walk', 'bytes', 'cjs-module-lexer', 'croner', 'empathic', 'es-module-lexer'],
  ...['fastest-levenshtein', 'get-tsconfig', 'ms', 'oxc-resolver', 'typescript'],
];

/** The `node_modules` folders that Node searches from `folder`, nearest first. */
export function packageFoldersOf(folder: string): string[] {
  return ancestorsOf(folder)
    .map((parent) => join(parent, 'node_modules'))
    .filter(isFolder);
}

/** Shows the named packages as Node finds them from `runners`, which is a real path, and all that they depend on. */
export function packageMounts(names: string[], runners: string): Mount[] {
  const ownRoot = packageFolder();
  const mounts = new Map<string, Mount>();
  const read = (at: string) => mounts.set(at, { kind: 'read', from: at, at });

  const add = (name: string, importer: string): boolean => {
    const at = packageFoldersOf(importer)
      .map((folder) => join(folder, name))
      .find(isFolder);
    if (!at) return false;
    const real = realPath(at);
    if (real !== at) mounts.set(at, { kind: 'link', to: real, at });
    if (real === ownRoot || mounts.has(real)) return true;
    if (isWithin(real, runners))
      throw new UsageError(`The package ${name} is the project itself, so it cannot be granted`);
    read(real);
    for (const needed of needsOf(real)) add(needed, real);
    return true;
  };

  for (const name of names)
    if (!add(name, runners)) throw new UsageError(`It is granted the package ${name}, which is not installed`);
  add('pg-runner', runners);
  for (const own of ['dist', 'package.json']) read(join(ownRoot, own));
  for (const name of OWN_NEEDS) add(name, ownRoot);
  return [...mounts.values()];
}

/** An optional peer is left out, since the project may have it for its own use. */
function needsOf(folder: string): string[] {
  const { dependencies, optionalDependencies, peerDependencies, peerDependenciesMeta } = nearestManifest(folder);
  const peers = Object.keys({ ...peerDependencies }).filter((name) => !peerDependenciesMeta?.[name]?.optional);
  return [...Object.keys({ ...dependencies, ...optionalDependencies }), ...peers].filter(
    (name) => !name.includes('..'),
  );
}
