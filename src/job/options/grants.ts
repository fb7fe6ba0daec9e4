import {
  boolean,
  type Check,
  type Checked,
  checkOptions,
  integer,
  isPlainObject,
  listOf,
  refuse,
  text,
} from './check.ts';
import { folderTemplate } from './folder-template.ts';
import { JOB_CHECKS } from './job-options.ts';
import { MB, memoryLimit, type Size, sizeFrom } from './size.ts';
import type { Duration } from './time.ts';

/** What the operator allows sandboxed tasks beyond the defaults. A relative path starts at the project's folder. */
export interface SandboxGrant {
  /** The machine's whole network, loopback included. */
  network?: boolean;
  /** Files and folders to read, at their own paths. */
  read?: readonly string[];
  /** Files and folders to read and write, at their own paths, with no cap on size. */
  write?: readonly string[];
  /** The names of the worker's variables to pass on, or variables with their values. */
  env?: readonly string[] | Record<string, string>;
  /** Each job's `ctx.inputDir`, such as `'uploads/{payload.id}'`. */
  input?: string;
  /** Where the files in a completed job's `ctx.outputDir` go, such as `'converted/{jobId}'`. */
  output?: string;
  /** Default: the worker's, or `'300s'` if that is none. */
  timeout?: Duration | null;
  /** Default `'512MB'`. */
  maxMemory?: Size;
  /** Processes and threads together. Default 64. */
  maxProcesses?: number;
  /** The size of `ctx.tmpDir`, and that of `ctx.outputDir`. Default `'256MB'`. */
  tmpSize?: Size;
  /** Default 3. */
  maxAttempts?: number;
  /** Default `false`. */
  retryOnTimeout?: boolean;
}

export function isUntrusted(taskName: string): boolean {
  return /^untrusted\//i.test(taskName);
}

/** Rejects U+0000, which separates the arguments that are passed to bubblewrap. */
const argument: Check<string> = (value, name) =>
  text(value, name).includes('\0') ? refuse(name, 'free of U+0000', value) : String(value);

const variableName: Check<string> = (value, name) =>
  /^[^=\0]+$/.test(text(value, name)) ? String(value) : refuse(name, "a variable's name", value);

/** A null value means the worker's own value of that variable. Errors never quote a value, since it may be a secret. */
const variables: Check<Record<string, string | null>> = (value, name) => {
  if (!isPlainObject(value)) return Object.fromEntries(listOf(variableName)(value, name).map((key) => [key, null]));
  for (const [key, given] of Object.entries(value)) {
    if (typeof given !== 'string' || given.includes('\0'))
      refuse(`${name}.${variableName(key, name)}`, 'a string with no U+0000', typeof given);
    variableName(key, name);
  }
  return { ...value };
};

const GRANT_CHECKS = {
  network: boolean,
  read: listOf(argument),
  write: listOf(argument),
  env: variables,
  input: (value, name) => folderTemplate(argument(value, name), name),
  output: folderTemplate,
  timeout: JOB_CHECKS.timeout,
  maxMemory: memoryLimit,
  // Node itself starts about a dozen threads.
  maxProcesses: integer(16, 65_536),
  tmpSize: sizeFrom(MB),
  maxAttempts: JOB_CHECKS.maxAttempts,
  retryOnTimeout: boolean,
} satisfies Record<keyof SandboxGrant, Check<unknown>>;

export type Grant = Checked<typeof GRANT_CHECKS>;

/** Each grant with its pattern of task names, in the order of the configuration. */
export type Grants = [pattern: string, grant: Grant][];

export const grants: Check<Grants> = (value, name) => {
  if (!isPlainObject(value)) refuse(name, "an object of grants by task pattern, such as 'untrusted/pdf/*'", value);
  return Object.entries(value).map(([pattern, grant]) => {
    if (!isUntrusted(pattern)) refuse(`A pattern in ${name}`, "a task pattern that starts with 'untrusted/'", pattern);
    if (!isPlainObject(grant)) refuse(`${name}['${pattern}']`, 'an object', grant);
    return [pattern, checkOptions(grant, GRANT_CHECKS, (key) => `${name}['${pattern}'].${key}`)];
  });
};
