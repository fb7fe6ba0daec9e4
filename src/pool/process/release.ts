// A deploy may switch a link such as `current` to a new release folder, and later delete the one that we started in.
// Node knows only real paths, so the link is found from how this process was started.
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { up as ancestorsOf } from 'empathic/walk';
import { UsageError } from '../../job/errors/classes.ts';
import { orElse } from '../../util/or-else.ts';
import { isWithin, realPath } from '../../util/paths.ts';

const STARTED_IN = process.cwd();
const PACKAGE = dirname(fileURLToPath(new URL('../../../package.json', import.meta.url)));
const VERSION = versionAt(PACKAGE);
const RELEASE = findRelease();

function findRelease(): { link: string; real: string } | undefined {
  // A shell sets PWD to the path as typed. A supervisor may not, but it names the command through the link.
  return [process.env.PWD, process.argv[1]]
    .flatMap((path) => (path ? ancestorsOf(path) : []))
    .filter((path) => !path.includes('node_modules') && orElse(() => lstatSync(path).isSymbolicLink(), false))
    .map((link) => ({ link, real: realPath(link) }))
    .find(({ real }) => isWithin(real, STARTED_IN) || isWithin(real, PACKAGE));
}

/** The same path by way of the release link, so that it leads to whichever release is current. */
export function throughLink(path: string): string {
  return RELEASE && isWithin(RELEASE.real, path) ? join(RELEASE.link, relative(RELEASE.real, path)) : path;
}

/**
 * The working directory for children, through the release link. Undefined if there is no such link: they then inherit
 * the worker's.
 */
export function workingFolder(): string | undefined {
  const folder = throughLink(STARTED_IN);
  return folder === STARTED_IN ? undefined : folder;
}

/** This package's folder: in the current release if that has the same version, which speaks the same protocol. */
export function packageFolder(): string {
  const current = throughLink(PACKAGE);
  return current !== PACKAGE && versionAt(current) === VERSION ? realPath(current) : PACKAGE;
}

/** A file in this package's `dist/`. */
export function ownFile(path: string): string {
  return join(packageFolder(), 'dist', path);
}

/** Throws if the current release has another pg-runner, whose tasks this worker must not load. */
export function checkRelease(): void {
  const current = throughLink(PACKAGE);
  if (current === PACKAGE || (existsSync(current) && versionAt(current) === VERSION)) return;
  throw new UsageError(`The release at ${RELEASE?.link} does not have pg-runner ${VERSION}. Restart the worker`);
}

function versionAt(folder: string): string | undefined {
  return orElse(() => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).version, undefined);
}
