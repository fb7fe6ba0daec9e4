import { type Dirent, readdir, readdirSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { glob } from 'tinyglobby';
import { DiscoveryError, messageOf } from '../job/errors/classes.ts';
import { identifier } from '../job/options/check.ts';
import { isUntrusted } from '../job/options/grants.ts';
import { needsCompiling } from '../loader/paths.ts';
import { orElse } from '../util/or-else.ts';
import { realPath } from '../util/paths.ts';

export interface TaskFile {
  /** The task's name: the file's path in the runners folder, without the extension. */
  name: string;
  file: string;
  /** Why the file cannot be a task, whatever it contains. */
  problem?: string;
}

const MODULES = '**/*.{ts,tsx,mts,cts,js,jsx,mjs,cjs}';
const NOT_TASKS = [
  '**/_*',
  '**/{_*,.*,node_modules,lost+found}/**',
  '**/*.test.*',
  '**/*.spec.*',
  '**/*.d.{ts,mts,cts}',
];
const LINKED = 'It is a link, and under untrusted/ none is followed. Copy it there instead';

/**
 * Lists the tasks at startup. A problem with a trusted file throws; an untrusted file can never stop a worker from
 * starting.
 */
export async function discoverTasks(folder: string): Promise<TaskFile[]> {
  const files = await listTasks(folder);
  const problem = files.find(({ name, problem }) => problem && !isUntrusted(name))?.problem;
  if (problem) throw new DiscoveryError(problem);
  await checkTsconfigs(files.filter(({ name, file }) => !isUntrusted(name) && needsCompiling(file)));
  return files;
}

/** A deploy that is missing part of its tsconfig must fail to start, rather than run with no task that loads. */
async function checkTsconfigs(files: TaskFile[]): Promise<void> {
  if (files.length === 0) return;
  const tsconfigs = new (await import('../compiler/tsconfig.ts')).Tsconfigs();
  try {
    for (const { file } of files) tsconfigs.of(realPath(file));
  } catch (error) {
    throw new DiscoveryError(messageOf(error));
  }
}

export async function listTasks(folder: string): Promise<TaskFile[]> {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new DiscoveryError(`There is no runners folder at ${folder}. Create it, or name another with --runners`);
  }
  if ([folder, realPath(folder)].some((path) => /[/\\]untrusted$|[/\\]runners[/\\]untrusted[/\\]/i.test(path))) {
    throw new DiscoveryError(
      `As the runners folder, ${folder} would run with no sandbox. Name the folder above untrusted`,
    );
  }
  const untrusted = untrustedFolders(folder);
  const unreadable = new Set<string>();
  const find = async (cwd: string, isTrusted: boolean) => {
    const ignore = isTrusted ? [...NOT_TASKS, 'untrusted/**'] : NOT_TASKS;
    const fs = { readdir: recordingReaddir(unreadable) };
    return glob(MODULES, { cwd, ignore, fs, caseSensitiveMatch: false, followSymbolicLinks: isTrusted });
  };
  const paths = await find(folder, true);
  for (const name of untrusted) for (const path of await find(join(folder, name), false)) paths.push(`${name}/${path}`);
  const links = untrusted.flatMap((name) => linksIn(folder, name));

  const tasks = new Map<string, TaskFile>();
  for (const path of [...paths, ...links].sort()) {
    const found = taskFile(folder, path);
    const other = tasks.get(found.name);
    if (other) other.problem = `Two files are both the task "${other.name}": ${other.file} and ${found.file}. Keep one`;
    else tasks.set(found.name, links.includes(path) ? { ...found, problem: LINKED } : found);
  }
  for (const path of unreadable) {
    const found = taskFile(folder, `${relative(folder, path)}/`);
    tasks.set(found.name, { ...found, problem: `The folder ${found.file} cannot be read: permission denied` });
  }
  return [...tasks.values()];
}

/** A `readdir` that records the folders it is denied access to, because the glob treats those as empty. */
function recordingReaddir(unreadable: Set<string>): typeof readdir {
  return ((path: string, options: { withFileTypes: true }, done: (error: Error | null, entries: Dirent[]) => void) =>
    readdir(path, options, (error, entries) => {
      if (error?.code === 'EACCES') unreadable.add(path);
      done(error, entries);
    })) as typeof readdir;
}

/** The entries of `runners` that are folders named "untrusted", in any letter case. */
function untrustedFolders(runners: string): string[] {
  return orElse(() => readdirSync(runners), []).filter(
    (name) => isUntrusted(`${name}/`) && statSync(join(runners, name), { throwIfNoEntry: false })?.isDirectory(),
  );
}

export function untrustedPaths(runners: string): string[] {
  return untrustedFolders(runners).map((folder) => realPath(join(runners, folder)));
}

function linksIn(runners: string, folder: string): string[] {
  return orElse(() => readdirSync(join(runners, folder), { withFileTypes: true }), [])
    .filter((entry) => entry.isSymbolicLink() && !/^([_.]|node_modules$)/.test(entry.name))
    .map(({ name }) => `${folder}/${name}`);
}

function taskFile(folder: string, path: string): TaskFile {
  const file = join(folder, path);
  const name = path.replace(/\.\w+$/, '');
  try {
    return { name: identifier(name, "A task's path"), file };
  } catch (error) {
    return { name: name.slice(0, 200).replace(/[\p{Cc}\p{Cs}]/gu, '?'), file, problem: messageOf(error) };
  }
}
