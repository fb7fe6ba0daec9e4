// The thread in which the config file runs again. Node never forgets a module, so only a new thread gets the file and
// all its imports as they are now.
import { parentPort, workerData } from 'node:worker_threads';
import { hooks } from '../../child/import.ts';
import { messageOf } from '../../job/errors/classes.ts';
import type { GrantedJob } from '../../job/options/grants.ts';
import { readConfig } from '../settings/config.ts';

/** What the thread sends first. In `sandbox`, each function is left out, and named in `functions`. */
export type Loaded = { sources: Record<string, string> } & (
  | { sandbox: Record<string, Record<string, unknown>>; functions: [pattern: string, option: string][] }
  | { problem: string }
);
export type Call = { number: number; pattern: string; option: string; job: GrantedJob };
export type Answer = { number: number; value?: unknown; problem?: string };

const port = parentPort as NonNullable<typeof parentPort>;

try {
  const given = (await readConfig(workerData)).sandbox ?? {};
  const grants = given as Record<string, Record<string, unknown>>;
  const functions: [string, string][] = [];
  const sandbox: typeof grants = {};
  for (const [pattern, grant] of Object.entries(grants)) {
    sandbox[pattern] = {};
    for (const [option, value] of Object.entries(grant)) {
      if (typeof value === 'function') functions.push([pattern, option]);
      else sandbox[pattern][option] = value;
    }
  }
  port.postMessage({ sources: hooks().compiledSources(), sandbox, functions } satisfies Loaded);
  port.on('message', async ({ number, pattern, option, job }: Call) => {
    try {
      const ask = grants[pattern]?.[option] as (job: GrantedJob) => unknown;
      port.postMessage({ number, value: await ask(job) } satisfies Answer);
    } catch (error) {
      port.postMessage({ number, problem: messageOf(error) } satisfies Answer);
    }
  });
} catch (error) {
  port.postMessage({ sources: hooks().compiledSources(), problem: messageOf(error) } satisfies Loaded);
}
