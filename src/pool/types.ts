import type { Logger } from 'pino';
import type { ModuleRef } from '../child/protocol.ts';
import type { JobSpan } from '../job/options/tracing.ts';
import type { Claim } from '../job/rules/outcome.ts';
import type { Policy } from '../job/rules/policy.ts';
import type { Reaper } from './process/reaper.ts';
import type { Sandbox } from './sandbox/sandbox.ts';

/** A task whose module is known to load. */
export interface TaskModule extends ModuleRef {
  name: string;
  policy: Policy;
  /** Where the worker has its compiled files. */
  folder?: string;
  sandbox?: Sandbox;
}

/** A claimed job, with all that running and judging it takes. */
export interface ClaimedJob extends Claim {
  module: TaskModule;
  queue?: string;
  span?: JobSpan;
  /** JSON text. */
  payload: string;
}

/** What every child of one worker shares. */
export interface ChildSetup {
  reaper: Reaper;
  log: Logger;
  /** How long a child may take to start, or to load a module. */
  loadTimeout: number;
  killGrace: number;
  /** On top of the worker's own environment. */
  env?: Record<string, string>;
  /** The port on which a child waits for a debugger. */
  inspect?: number;
  /** The cap of the one task that the child is for. */
  maxMemory?: number | null;
}

/** For a child that only loads modules: what they print there, they print again where they run. */
export function silenced(setup: ChildSetup): ChildSetup {
  return { ...setup, log: setup.log.child({}, { level: 'silent' }) };
}
