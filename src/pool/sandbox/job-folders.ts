// The folders that are chosen for each sandboxed job.
import { constants, createReadStream, lstatSync, statSync } from 'node:fs';
import { chmod, lstat, mkdir, open } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { describeFailure } from '../../job/errors/capture.ts';
import { messageOf, PayloadError, ResultError, RunnerError } from '../../job/errors/classes.ts';
import { fillTemplate, fixedPartOf } from '../../job/options/folder-template.ts';
import { formatSize } from '../../job/options/size.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { isWithin, realPath } from '../../util/paths.ts';
import { EMBEDDED_FOLDER } from '../../util/project-files.ts';
import type { ClaimedJob } from '../types.ts';
import { type Entry, walk } from './walk.ts';

const MAX_ENTRIES = 10_000;
const { O_CREAT, O_NOFOLLOW, O_TRUNC, O_WRONLY } = constants;

export interface JobFolders {
  input?: string;
  output?: string;
}

/**
 * Resolves a job's input and output folders. Throws if the payload does not name them, or the input folder does not
 * exist.
 */
export function chooseFolders(job: ClaimedJob): JobFolders {
  const { root = '', input, output } = job.module.sandbox ?? {};
  const chosen = { input: input && choose(input, root, job), output: output && choose(output.to, root, job) };
  if (chosen.input === undefined) return chosen;
  if (!statSync(chosen.input, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`There is no input folder ${chosen.input}`);
  if (!isWithin(chosen.input, realPath(join(root, EMBEDDED_FOLDER)))) return chosen;
  throw new PayloadError(`The input folder ${chosen.input} would show the whole project. Grant one within it`);
}

/**
 * Returns a real path. Rejects a symbolic link below the template's fixed part, since whoever fills that folder could
 * have planted it.
 */
function choose(template: string, root: string, job: ClaimedJob): string {
  const fixed = fixedPartOf(template);
  let path = realPath(resolve(root, fixed));
  for (const name of fillTemplate(template.slice(fixed.length), job).split('/')) {
    path = join(path, name);
    if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink())
      throw new PayloadError(`The folder ${path} is a link`);
  }
  return resolve(path);
}

/**
 * Copies a task's output from the folder `from`. Only plain files and folders leave a sandbox, so that no link, pipe or
 * set-user-id bit can harm whoever reads them. Sparse files count at their full size.
 */
export async function copyOutput(from: string, to: string, maxBytes: number): Promise<void> {
  // The first pass only checks, so that a refused output leaves nothing behind.
  await walkOutput(from, maxBytes, () => {});
  await mkdir(to, { recursive: true });
  await walkOutput(from, maxBytes, async ({ path, held, stat }) => {
    if (stat.isFile()) await copy(held, join(to, path), stat.size);
    else if (!(await mkdir(join(to, path), { recursive: true })) && !(await lstat(join(to, path))).isDirectory())
      throw new ResultError(`The folder ${join(to, path)} is a link`);
  });
}

function walkOutput(from: string, maxBytes: number, visit: (entry: Entry) => unknown): Promise<void> {
  let [count, size] = [0, 0];
  return walk(from, {
    enter(entry) {
      const { path, stat } = entry;
      if (!stat.isFile() && !stat.isDirectory())
        throw new ResultError(`The output ${path} is not a plain file or folder`);
      size += stat.isFile() ? stat.size : 0;
      if (size > maxBytes) throw new ResultError(`The output is larger than the limit of ${formatSize(maxBytes)}`);
      if (++count > MAX_ENTRIES) throw new ResultError('The output has over 10,000 files and folders');
      return visit(entry);
    },
  });
}

/**
 * Unlike `copyFile`, this does not copy the mode. It flushes, so that the file is on disk before the job is stored as
 * completed.
 */
async function copy(from: string, to: string, size: number): Promise<void> {
  await chmod(from, 0o600);
  const target = await open(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  const source = createReadStream(from, { highWaterMark: 1024 * 1024, end: Math.max(size - 1, 0) });
  await pipeline(source, target.createWriteStream({ flush: true }));
}

/** A bad payload or output fails the job for good. A file system error may be transient, so it is retried. */
export function folderFailure(error: unknown): Failure {
  const record = describeFailure(error instanceof RunnerError ? error.name : 'Error', messageOf(error));
  if (error instanceof PayloadError) return { cause: 'bad-payload', error: record };
  return error instanceof ResultError
    ? { cause: 'bad-result', error: record }
    : { cause: 'error', error: record, match: 'retry' };
}
