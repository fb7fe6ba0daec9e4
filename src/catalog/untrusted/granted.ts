import { existsSync, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import picomatch from 'picomatch';
import type { Logger } from 'pino';
import { UsageError } from '../../job/errors/classes.ts';
import { fixedPartOf } from '../../job/options/folder-template.ts';
import type { Grant, Grants, JobFunction, Variables } from '../../job/options/grants.ts';
import { MB } from '../../job/options/size.ts';
import { type Mount, OUTPUT, type Sandbox } from '../../pool/sandbox/sandbox.ts';
import { orElse } from '../../util/or-else.ts';
import { isWithin, realPath } from '../../util/paths.ts';
import { EMBEDDED_FOLDER } from '../../util/project-files.ts';

/** The grants that match one task, as one. */
export type MergedGrant = Omit<Grant, 'env'> & { env: NonNullable<Grant['env']>[] };

/**
 * Merges the grants that match a task. Paths, packages and variables add up; for the other settings, the last matching pattern
 * wins.
 */
export function grantFor(name: string, grants: Grants): MergedGrant {
  const matching = grants.filter(([pattern]) => picomatch.isMatch(name, pattern)).map(([, grant]) => grant);
  return Object.assign({}, ...matching, {
    read: matching.flatMap(({ read = [] }) => read),
    write: matching.flatMap(({ write = [] }) => write),
    packages: matching.some(({ packages }) => packages) ? matching.flatMap(({ packages = [] }) => packages) : undefined,
    env: matching.map(({ env }) => env).filter((env) => env !== undefined),
  });
}

export function warnOfUnmatched(names: string[], grants: Grants, log: Logger): void {
  for (const [pattern] of grants)
    if (!names.some((name) => picomatch.isMatch(name, pattern)))
      log.warn('The sandbox grant for "%s" matches no task', pattern);
}

/** The real paths that a grant lets a task write to. */
export function writablePaths({ write = [], output }: Pick<Grant, 'write' | 'output'>, root: string): string[] {
  return [...write, ...(output ? [fixedPartOf(output)] : [])].map((path) => realPath(resolve(root, path)));
}

/**
 * Adds a grant to a sandbox. Throws if the grant would let the task change any path in `code`, which runs outside the
 * sandbox.
 */
export function withGrant(
  bare: Pick<Sandbox, 'system' | 'mounts' | 'actsAsOwner' | 'packageFolders'>,
  grant: MergedGrant,
  root: string,
  code: string[],
): Sandbox {
  const { input, output, env, network = false } = grant;
  const mounts = (['read', 'write'] as const).flatMap((kind) =>
    (grant[kind] ?? []).map((path) => {
      const at = resolve(root, path);
      if (!existsSync(at)) throw new UsageError(`It is granted ${at}, which does not exist`);
      if (realPath(at) === '/') throw new UsageError('It cannot be granted all of /. Name the folders that it needs');
      return { kind, from: realPath(at), at };
    }),
  );
  for (const path of writablePaths(grant, root)) {
    const overlap = code.find((folder) => isWithin(folder, path) || isWithin(path, folder));
    if (overlap)
      throw new UsageError(`Writing to ${path} would let it change the code in ${overlap}. Grant another folder`);
  }
  return {
    ...bare,
    mounts: [...bare.mounts, ...mounts, ...mounts.flatMap((mount) => hideDatabase(mount, root))],
    actsAsOwner: bare.actsAsOwner || mounts.length > 0 || input !== undefined,
    network: typeof network === 'function' ? false : network,
    env: valuesOf(env.filter((each): each is Variables => typeof each !== 'function')),
    forJob: [network, ...env].some((each) => typeof each === 'function') ? forJob(grant) : undefined,
    reuse: grant.reuse === 'key',
    maxProcesses: grant.maxProcesses ?? 64,
    tmpSize: grant.tmpSize ?? 256 * MB,
    root,
    input,
    output: output ? { at: OUTPUT, to: output } : undefined,
  };
}

/** Hides the embedded database's folder when a granted folder contains it. */
function hideDatabase({ from, at }: { from: string; at: string }, root: string): Mount[] {
  const database = realPath(join(root, EMBEDDED_FOLDER));
  if (from === database || !isWithin(from, database)) return [];
  // A mount can only cover a folder that exists, and the database may be started later, so create it now.
  orElse(() => mkdirSync(database, { mode: 0o700 }), undefined);
  if (!existsSync(database)) return [];
  return [{ kind: 'hide', at: join(at, database.slice(from.length)) }];
}

function forJob({ env, network = false }: MergedGrant): Sandbox['forJob'] {
  return async (job) => {
    const ask = <T>(given: T | JobFunction<T>) =>
      typeof given === 'function' ? (given as JobFunction<T>)(job) : given;
    const [allowed, ...variables] = await Promise.all([ask(network), ...env.map((each) => ask<Variables>(each))]);
    return { network: allowed, env: valuesOf(variables) };
  };
}

function valuesOf(all: Variables[]): Record<string, string> {
  const entries = all.flatMap(Object.entries).map(([name, value]) => [name, value ?? process.env[name]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
