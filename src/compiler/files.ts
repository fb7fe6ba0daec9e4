// Reading the project's files.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { up as ancestorsOf } from 'empathic/walk';
import { orElse } from '../util/or-else.ts';

export type Manifest = Partial<
  Record<'name' | 'type', unknown> &
    Record<'dependencies' | 'devDependencies' | 'optionalDependencies' | 'peerDependencies', Record<string, string>> &
    Record<'peerDependenciesMeta', Record<string, { optional?: boolean }>>
>;

/** As UTF-8, without any byte order mark. */
export function readText(file: string): string {
  return new TextDecoder().decode(readFileSync(file));
}

/** Each package.json from a folder upward, nearest first. */
export function* manifestsAbove(folder: string): Generator<Manifest> {
  for (const parent of ancestorsOf(folder)) {
    const file = join(parent, 'package.json');
    if (isFile(file)) yield orElse(() => JSON.parse(readText(file)) ?? {}, {});
  }
}

export function nearestManifest(folder: string): Manifest {
  return manifestsAbove(folder).next().value ?? {};
}

export function isFile(path: string): boolean {
  return orElse(() => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false, false);
}

export function isDeclaration(file: string): boolean {
  return /\.d\.[cm]?ts$/.test(file);
}

export function memoized<T>(compute: (key: string) => T): (key: string) => T {
  const known = new Map<string, T>();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key) as T;
}
