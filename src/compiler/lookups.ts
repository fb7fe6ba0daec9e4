// Records what tsc asks of the disk. The files that it has read are not enough to tell whether its result still holds:
// a file that was missing may have come, and a package's link may lead to another version.
import { existsSync, readdirSync } from 'node:fs';
import type { FileSystemCallbacks } from 'typescript/fs';
import { orElse } from '../util/or-else.ts';
import { realPath } from '../util/paths.ts';
import { isDeclaration } from './files.ts';
import { fingerprintOf } from './fingerprint.ts';

/** For each of tsc's questions, text that differs once the answer may. */
const ANSWERS = {
  fileExists: (path: string) => (existsSync(path) ? fingerprintOf(realPath(path)) : 'missing'),
  directoryExists: (path: string) => String(existsSync(path)),
  // tsc lists folders only to find the project's declaration files.
  getAccessibleEntries: (path: string) =>
    orElse(() => readdirSync(path, { withFileTypes: true }), [])
      .filter((entry) => entry.isDirectory() || isDeclaration(entry.name))
      .map(({ name }) => name)
      .join('/'),
};

export type Lookup = [question: keyof typeof ANSWERS, path: string, answer: string];

export function stillHolds([question, path, answer]: Lookup): boolean {
  return ANSWERS[question](path) === answer;
}

/** A file system for tsc that adds each question to `lookups`, and then leaves it to tsc's own by giving `useOS`. */
export function recordingInto(
  lookups: Map<string, Lookup>,
  useOS: typeof import('typescript/fs').serverFS.useOS,
): FileSystemCallbacks {
  const record =
    (question: Lookup[0]) =>
    (path: string): typeof useOS => {
      const key = `${question} ${path}`;
      if (!lookups.has(key)) lookups.set(key, [question, path, ANSWERS[question](path)]);
      return useOS;
    };
  return {
    fileExists: record('fileExists'),
    directoryExists: record('directoryExists'),
    getAccessibleEntries: record('getAccessibleEntries'),
    readFile: useOS,
    realpath: useOS,
    stat: useOS,
    writeFile: useOS,
    removeFile: useOS,
  };
}
