// What a worker and its proxy process tell each other. An `id` stands for one sandbox.
import type { HostRule } from '../../../job/options/hosts.ts';

export type ToProxy =
  /** It comes with the socket that listens in the sandbox. */
  | { kind: 'serve'; id: number; rules: HostRule[] }
  /** The job has ended, so the same refusals are news again. */
  | { kind: 'forget'; id: number }
  | { kind: 'close'; id: number };

export type FromProxy = { kind: 'serving'; id: number } | { kind: 'refused'; id: number; reason: string };
