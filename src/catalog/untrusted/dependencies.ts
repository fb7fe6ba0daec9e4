import { existsSync, readdirSync, statSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { up as ancestorsOf } from 'empathic/walk';
import { nearestManifest } from '../../compiler/files.ts';
import { packageFolder } from '../../pool/process/release.ts';
import type { Mount } from '../../pool/sandbox/sandbox.ts';
import { orElse } from '../../util/or-else.ts';
import { isWithin, realPath } from '../../util/paths.ts';

/** The mounts for this package, and for the packages that Node would resolve from `runners`, which is a real path. */
export function dependencyMounts(runners: string): Mount[] {
  const ownRoot = packageFolder();
  const mounts = new Map<string, Mount>();
  const read = (at: string) => mounts.set(at, { kind: 'read', from: realPath(at), at });
  const isMounted = (path: string) => [...mounts.keys()].some((at) => isWithin(at, path));

  const addPackagesFor = (folder: string): void => {
    for (const parent of ancestorsOf(folder).reverse()) {
      const packages = join(parent, 'node_modules');
      if (!isFolder(packages) || isMounted(packages)) continue;
      read(packages);
      // Hide node_modules/.cache, where build tools keep the application's own compiled code.
      const cache = join(packages, '.cache');
      if (isFolder(cache) && realPath(cache) === join(realPath(packages), '.cache'))
        mounts.set(cache, { kind: 'hide', at: cache });
      for (const name of linksIn(packages)) addLinked(name, parent);
    }
  };

  /**
   * Mounts a linked package. A workspace links every package, the application included, so only declared dependencies
   * are mounted.
   */
  const addLinked = (name: string, parent: string): void => {
    const target = realPath(join(parent, 'node_modules', name));
    if (target === ownRoot || isWithin(target, runners) || isMounted(target) || !existsSync(target)) return;
    if (!target.includes(`${sep}node_modules${sep}`) && !isDeclared(name, runners)) return;
    addPackagesFor(dirname(target));
    if (!isMounted(target)) read(target);
  };

  addPackagesFor(runners);
  addPackagesFor(ownRoot);
  for (const own of ['dist', 'package.json']) if (!isMounted(join(ownRoot, own))) read(join(ownRoot, own));
  return [...mounts.values()];
}

export function isFolder(path: string): boolean {
  return orElse(() => statSync(path).isDirectory(), false);
}

function linksIn(folder: string): string[] {
  return orElse(() => readdirSync(folder, { withFileTypes: true }), []).flatMap((entry) => {
    const { name } = entry;
    if (name.startsWith('@') && entry.isDirectory()) return linksIn(join(folder, name)).map((own) => `${name}/${own}`);
    return entry.isSymbolicLink() && !name.startsWith('.') ? [name] : [];
  });
}

function isDeclared(name: string, runners: string): boolean {
  const { dependencies, devDependencies, optionalDependencies } = nearestManifest(runners);
  return Object.hasOwn({ ...dependencies, ...devDependencies, ...optionalDependencies }, name);
}
