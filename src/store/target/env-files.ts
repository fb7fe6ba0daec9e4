import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'dotenv';
import { messageOf, UsageError } from '../../job/errors/classes.ts';
import { ENV_FILES } from '../../util/project-files.ts';

let replacements: string[] | undefined;

/** The project's files of variables, which need not exist. Where two set the same variable, the earlier wins. */
export function envFilesIn(root: string): string[] {
  return replacements ?? ENV_FILES.map((name) => join(root, name));
}

/** For `--env-file`: the project's own files then count for nothing in this process. */
export function replaceEnvFiles(paths: string[]): void {
  replacements = paths;
}

/** Nothing if there is no such file. A folder is none: `.env` is also a usual name for Python's virtual environments. */
export function readEnvFile(path: string): Record<string, string> | undefined {
  let text: string;
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    if (['ENOENT', 'EISDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
  const variables = parse(text);
  // UTF-16 would read as a file with no variables, and a legacy encoding as other values.
  if (text.includes('\0') || Object.values(variables).some((value) => value.includes('\ufffd')))
    throw new UsageError(`Cannot read ${path}: it is not UTF-8 text. Save it as UTF-8`);
  return variables;
}
