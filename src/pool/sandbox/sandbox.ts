import type { System } from './system.ts';

/** Where a sandbox has its own folders. */
export const SCRATCH = '/scratch';
export const INPUT = '/input';
export const OUTPUT = '/output';

/** Laid over the system's programs. `from` is a real path. */
export type Mount =
  | { kind: 'read' | 'write'; from: string; at: string }
  /** An empty folder, over whatever is there. */
  | { kind: 'hide'; at: string };

/** All that a sandboxed child has, besides Node and the system's programs and fonts. */
export interface Sandbox {
  system: System;
  mounts: Mount[];
  /** It must reach what is mounted as the worker could, whatever the files' modes. */
  actsAsOwner: boolean;
  network: boolean;
  env: Record<string, string>;
  maxProcesses: number;
  /** In bytes, for its scratch folder and again for its output. */
  tmpSize: number;
  /** The project's folder, at which a relative template starts. */
  root: string;
  /** The folder to show at `INPUT`: its template, until a job has filled that in. */
  input?: string;
  /** The files `at` this place go `to` the folder of that template, once the attempt has completed. */
  output?: { at: string; to: string };
}
