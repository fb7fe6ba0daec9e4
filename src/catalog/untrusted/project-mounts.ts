// The mounts that decide how much of the project a sandbox can see.
import { lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { up as findPackage } from 'empathic/package';
import { glob } from 'tinyglobby';
import { nearestManifest } from '../../compiler/files.ts';
import type { Mount } from '../../pool/sandbox/sandbox.ts';
import type { System } from '../../pool/sandbox/system.ts';
import { orElse } from '../../util/or-else.ts';
import { isWithin, realPath } from '../../util/paths.ts';

/**
 * What one untrusted module may import from: its own file, or the folder directly under `untrusted/` that contains it.
 */
export interface Unit {
  mount: Extract<Mount, { from: string }>;
  /** The module's file, as the sandbox sees it. */
  entry: string;
  /** The unit's files and folders as the worker sees them, except for its node_modules. */
  paths: string[];
}

export async function unitOf(runners: string, file: string): Promise<Unit> {
  const steps = relative(runners, file).split(sep);
  const [untrusted = '', top = ''] = steps;
  const from = join(realPath(join(runners, untrusted)), top);
  const options = { dot: true, onlyFiles: false, absolute: true, followSymbolicLinks: false };
  const below = steps.length > 2 ? await glob('**', { ...options, cwd: from, ignore: ['**/node_modules/**'] }) : [];
  return {
    mount: { kind: 'read', from, at: join(realPath(runners), untrusted, top) },
    entry: join(realPath(runners), ...steps),
    paths: [from, ...below],
  };
}

/** Hides a project that lies inside one of the mounted system folders, such as /usr/share. */
export function hideProject({ paths }: System, ...project: string[]): Mount[] {
  return project
    .filter((at) => paths.some((folder) => at !== folder && isWithin(folder, at)))
    .map((at) => ({ kind: 'hide', at }));
}

/**
 * Mounts a stub in place of the project's package.json, from which Node needs only `type`. The stub is written in
 * `scratch`.
 */
export function stubManifest(runners: string, scratch: string, mounted: Mount[]): Mount[] {
  const at = findPackage({ cwd: runners });
  if (!at || nearestManifest(runners).type !== 'module' || mounted.some((mount) => mount.at === at)) return [];
  const from = join(scratch, 'stand-in', 'package.json');
  if (!lstatSync(from, { throwIfNoEntry: false })) {
    mkdirSync(dirname(from), { recursive: true, mode: 0o700 });
    writeFileSync(from, '{ "type": "module" }');
  }
  return [{ kind: 'read', from, at }];
}

export function isReadableByAll(path: string): boolean {
  return orElse(() => (lstatSync(path).mode & 0o004) !== 0, true);
}
