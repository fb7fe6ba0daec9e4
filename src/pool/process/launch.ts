import { existsSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { CHILD_CONDITION, type ChildArgument } from '../../child/protocol.ts';
import { MB } from '../../job/options/size.ts';
import type { ChildSetup } from '../types.ts';
import { readProc } from './proc.ts';
import { ownFile, workingFolder } from './release.ts';
import { TAG_VARIABLE } from './trees.ts';

const PRLIMIT = /^Max resident set +\w+ +unlimited/m.test(readProc('self', 'limits')) && findProgram('prlimit');

/** In megabytes. */
const NODE_BASELINE = 60;
const MIN_OLD_SPACE = 16;

/** How to start a child. */
export interface Launch {
  command: string[];
  cwd?: string;
  env: NodeJS.ProcessEnv;
  /** Data for the command to read from extra file descriptors, numbered after the protocol's two. */
  inputs: Uint8Array[];
  /** The command gets an IPC channel after those, on which it sends a listening socket. */
  sendsListener?: boolean;
}

/** None of the worker's own Node flags is passed on. */
export function nodeCommand(
  { inspect, maxMemory }: ChildSetup,
  argument: ChildArgument,
  flags: string[] = [],
): string[] {
  return [
    process.execPath,
    '--trace-sigint',
    `--conditions=${CHILD_CONDITION}`,
    ...(inspect === undefined ? [] : [`--inspect-wait=127.0.0.1:${inspect}`]),
    ...(maxMemory ? heapFlags(maxMemory / MB) : []),
    ...['--require', ownFile('loader/preload.cjs')],
    ...flags,
    ownFile('child/main.cjs'),
    JSON.stringify({ ...argument, debug: inspect !== undefined }),
  ];
}

/**
 * Sizes the heap so that V8 collects garbage before the child exceeds its memory limit. The young generation is three
 * semi-spaces.
 */
function heapFlags(megabytes: number): string[] {
  const semiSpace = Math.min(Math.ceil(megabytes / 32), 64);
  const oldSpace = Math.max(Math.floor(megabytes - NODE_BASELINE - semiSpace * 3), MIN_OLD_SPACE);
  return [`--max-semi-space-size=${semiSpace}`, `--max-old-space-size=${oldSpace}`];
}

export function bytecodePath({ reaper }: ChildSetup): string {
  return join(reaper.scratch, 'bytecode');
}

export function trustedLaunch(setup: ChildSetup, tag: string, folder: string): Launch {
  return {
    command: [
      ...(PRLIMIT ? [PRLIMIT, `--rss=${tag}:`] : []),
      ...nodeCommand(setup, { folder, bytecode: bytecodePath(setup) }),
    ],
    cwd: workingFolder(),
    // A worker that a task starts must not give its children that task's builds.
    env: { ...process.env, ...setup.env, PG_RUNNER_BUILDS: undefined, [TAG_VARIABLE]: tag },
    inputs: [],
  };
}

export function findProgram(name: string, path = process.env.PATH ?? ''): string | undefined {
  return path
    .split(delimiter)
    .filter(isAbsolute)
    .map((folder) => join(folder, name))
    .find(existsSync);
}
