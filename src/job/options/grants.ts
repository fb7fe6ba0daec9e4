import {
  boolean,
  type Check,
  type Checked,
  checkOptions,
  identifier,
  integer,
  isPlainObject,
  listOf,
  oneOf,
  refuse,
  text,
} from './check.ts';
import { folderTemplate } from './folder-template.ts';
import { type Network, network } from './hosts.ts';
import { JOB_CHECKS, type JobOptions } from './job-options.ts';
import { type ConcurrencyOptions, concurrency, type RateLimitOptions, rateLimit } from './limits.ts';
import { MB, memoryLimit, type Size, sizeFrom } from './size.ts';
import type { Duration } from './time.ts';

/** The job that a grant's function is asked about. */
export interface GrantedJob {
  id: string;
  task: string;
  key: string | null;
  /** As it was added. The task's schema has not checked it. */
  // biome-ignore lint/suspicious/noExplicitAny: one grant may cover tasks with different payloads
  payload: any;
}

/** A value, or a function that gives it for each attempt. The function runs in the worker, and has 10 seconds. */
type ForEachJob<T> = T | ((job: GrantedJob) => T | Promise<T>);

/** What the operator allows sandboxed tasks beyond the defaults. A relative path starts at the project's folder. */
export interface SandboxGrant {
  /**
   * The hosts that it may reach, such as `'api.example.com'` or `'*.example.org:8443'`. `'public'` is any host with a
   * public address. `true` is the machine's whole network, loopback included.
   */
  network?: ForEachJob<boolean | 'public' | readonly string[]>;
  /** Keeps a sandbox for the task's later jobs with the same `key`. Default `false`: one for each attempt. */
  reuse?: 'key' | false;
  /** The only ones of the project's dependencies that it can see, besides those that they need. Default: all. */
  packages?: readonly string[];
  /** Files and folders to read, at their own paths. */
  read?: readonly string[];
  /** Files and folders to read and write, at their own paths, with no cap on size. */
  write?: readonly string[];
  /** The names of the worker's variables to pass on, or variables with their values. */
  env?: ForEachJob<readonly string[] | Record<string, string>>;
  /** Each job's `ctx.inputDir`, such as `'uploads/{payload.id}'`. */
  input?: string;
  /** Where the files in a completed job's `ctx.outputDir` go, such as `'converted/{jobId}'`. */
  output?: string;
  /** Default: the worker's, or `'300s'` if that is none. */
  timeout?: Duration | null;
  /** Default `'512MB'`. */
  maxMemory?: Size;
  /** Processor time for each attempt. Default: none. */
  maxCpu?: Duration | null;
  /** Processes and threads together. Default 64. */
  maxProcesses?: number;
  /** The size of `ctx.tmpDir`, and that of `ctx.outputDir`. Default `'256MB'`. */
  tmpSize?: Size;
  /** Default 3. */
  maxAttempts?: number;
  /** Default `false`. */
  retryOnTimeout?: boolean;
  /** Default: the worker's. */
  retryOnCrash?: boolean;
  retryDelay?: JobOptions['retryDelay'];
  concurrency?: number | ConcurrencyOptions;
  rateLimit?: RateLimitOptions;
  /** The name of a task. A job of it is added whenever one of these tasks' jobs dies. */
  onDead?: string;
}

export function isUntrusted(taskName: string): boolean {
  return /^untrusted\//i.test(taskName);
}

/** Rejects U+0000, which separates the arguments that are passed to bubblewrap. */
const argument: Check<string> = (value, name) =>
  text(value, name).includes('\0') ? refuse(name, 'free of U+0000', value) : String(value);

const variableName: Check<string> = (value, name) =>
  /^[^=\0]+$/.test(text(value, name)) ? String(value) : refuse(name, "a variable's name", value);

/** A null value means the worker's own value of that variable. */
export type Variables = Record<string, string | null>;

/** Errors never quote a value, since it may be a secret. */
const variables: Check<Variables> = (value, name) => {
  if (Array.isArray(value)) return Object.fromEntries(listOf(variableName)(value, name).map((key) => [key, null]));
  if (!isPlainObject(value)) refuse(name, 'an array of names, or an object of values', typeof value);
  for (const [key, given] of Object.entries(value)) {
    if (typeof given !== 'string' || given.includes('\0'))
      refuse(`${name}.${variableName(key, name)}`, 'a string with no U+0000', typeof given);
    variableName(key, name);
  }
  return { ...value };
};

/** These choose the code of the programs that set a sandbox up, and a function may take its names from a tenant. */
const LOADER_VARIABLE = /^(LD_|GLIBC_|GCONV_|LOCPATH$|OPENSSL_|NODE_OPTIONS$|NODE_CHANNEL_|PG_RUNNER_)/;

const jobVariables: Check<Variables> = (value, name) => {
  const checked = variables(value, name);
  const reserved = Object.keys(checked).find((key) => LOADER_VARIABLE.test(key));
  return reserved ? refuse(name, 'free of variables that choose what code a program loads', reserved) : checked;
};

/** A grant's function, once its result is checked too. */
export type JobFunction<T> = (job: GrantedJob) => Promise<T>;

function orFunction<T>(check: Check<T>, checkResult = check): Check<T | JobFunction<T>> {
  return (value, name) =>
    typeof value === 'function'
      ? async (job) => checkResult(await value(job), `What ${name} gives`)
      : check(value, name);
}

const packageName: Check<string> = (value, name) =>
  /^(@\w[\w.~-]*\/)?\w[\w.~-]*$/.test(text(value, name)) ? String(value) : refuse(name, "a package's name", value);

const GRANT_CHECKS = {
  network: orFunction<Network>(network),
  reuse: (value, name) => value !== false && oneOf(['key'])(value, name),
  packages: listOf(packageName),
  read: listOf(argument),
  write: listOf(argument),
  env: orFunction(variables, jobVariables),
  input: (value, name) => folderTemplate(argument(value, name), name),
  output: folderTemplate,
  timeout: JOB_CHECKS.timeout,
  maxMemory: memoryLimit,
  maxCpu: JOB_CHECKS.maxCpu,
  // Node itself starts about a dozen threads.
  maxProcesses: integer(16, 65_536),
  tmpSize: sizeFrom(MB),
  maxAttempts: JOB_CHECKS.maxAttempts,
  retryOnTimeout: boolean,
  retryOnCrash: boolean,
  retryDelay: JOB_CHECKS.retryDelay,
  concurrency,
  rateLimit,
  onDead: identifier,
} satisfies Record<keyof SandboxGrant, Check<unknown>>;

export type Grant = Checked<typeof GRANT_CHECKS>;

/** Each grant with its pattern of task names, in the order of the configuration. */
export type Grants = [pattern: string, grant: Grant][] & { source?: GrantSource };

/** Where grants can be read again when modules are reloaded. */
export interface GrantSource {
  /** Whether its files have changed since they were last read. */
  readonly changed: boolean;
  read(): Promise<Grants>;
}

/** The key under which the CLI adds a `GrantSource` to the `sandbox` option. */
export const GRANT_SOURCE = Symbol('GrantSource');

export const grants: Check<Grants> = (value, name) => {
  if (!isPlainObject(value)) refuse(name, "an object of grants by task pattern, such as 'untrusted/pdf/*'", value);
  const checked: Grants = Object.entries(value).map(([pattern, grant]) => {
    if (!isUntrusted(pattern)) refuse(`A pattern in ${name}`, "a task pattern that starts with 'untrusted/'", pattern);
    if (!isPlainObject(grant)) refuse(`${name}['${pattern}']`, 'an object', grant);
    return [pattern, checkOptions(grant, GRANT_CHECKS, (key) => `${name}['${pattern}'].${key}`)];
  });
  if (GRANT_SOURCE in value) checked.source = value[GRANT_SOURCE] as GrantSource;
  return checked;
};
