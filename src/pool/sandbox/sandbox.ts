import type { JobFunction } from '../../job/options/grants.ts';
import type { Network } from '../../job/options/hosts.ts';
import type { System } from './system.ts';

/** Where a sandbox has its own folders. */
export const SCRATCH = '/scratch';
export const INPUT = '/input';
export const OUTPUT = '/output';
export const SHARED_MEMORY = '/dev/shm';

/** A mount on top of the system's programs. `from` is a real path. */
export type Mount =
  | { kind: 'read' | 'write'; from: string; at: string }
  /** An empty folder, over whatever is there. */
  | { kind: 'hide'; at: string }
  | { kind: 'link'; to: string; at: string };

/** All that a sandboxed child has, besides Node and the system's programs and fonts. */
export interface Sandbox {
  system: System;
  mounts: Mount[];
  /** The sandbox needs the worker's access to the mounted files, whatever their modes. */
  actsAsOwner: boolean;
  /** The `node_modules` folders in which a script of `ctx.load` finds packages, nearest first. */
  packageFolders: string[];
  network: Network;
  env: Record<string, string>;
  /** Set if the grant has functions. It gives a job's network and variables, in place of those above. */
  forJob?: JobFunction<Pick<Sandbox, 'network' | 'env'>>;
  /** It is kept for later jobs with the same key. */
  reuse: boolean;
  maxProcesses: number;
  /** The size in bytes of the scratch folder, and separately of the output folder. */
  tmpSize: number;
  /** The project's folder, at which a relative template starts. */
  root: string;
  /** The folder to mount at `INPUT`. This is the grant's template until a job fills it in. */
  input?: string;
  /**
   * When the attempt completes, the files under `at` in the sandbox are copied to the folder that the template `to`
   * names.
   */
  output?: { at: string; to: string };
}
