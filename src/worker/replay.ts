import type { Logger } from 'pino';
import { Catalog } from '../catalog/catalog.ts';
import { discoverTasks } from '../catalog/discover.ts';
import { DiscoveryError, UsageError } from '../job/errors/classes.ts';
import type { Ending } from '../job/rules/outcome.ts';
import { jobPolicy, type PolicyDefaults } from '../job/rules/policy.ts';
import { tokenAfter } from '../job/rules/token.ts';
import { SHUTDOWN } from '../pool/failures.ts';
import { Reaper } from '../pool/process/reaper.ts';
import { SingleUsePool } from '../pool/single-use/pool.ts';
import { type ChildSetup, silenced, type TaskModule } from '../pool/types.ts';
import type { Database } from '../store/connection/database.ts';
import { readOnlyStore, type StoredJob } from '../store/reports/stored-job.ts';
import type { WorkerSettings } from './options.ts';

export interface Rerun {
  id: string;
  job: StoredJob;
  database: Database;
  settings: WorkerSettings;
  log: Logger;
  env: Record<string, string>;
  /** The port on which to wait for a debugger. */
  inspect?: number;
  signal: AbortSignal;
}

/** Runs a stored job's last attempt again, with the code that is here now, in a child of its own. */
export async function rerun({ id, job, database, settings, log, env, inspect, signal }: Rerun): Promise<Ending> {
  const { loadTimeout, killGrace } = settings;
  const setup = { reaper: new Reaper(), log, loadTimeout, killGrace, env };
  const catalog = new Catalog({ ...settings, defaults: defaultsFor(job, settings) }, silenced(setup));
  try {
    const module = await load(catalog, job.task, settings.runners);
    const policy = jobPolicy(module.policy, job.options);
    if (inspect !== undefined && module.sandbox && module.sandbox.network !== true)
      throw new UsageError(
        `No debugger can reach ${job.task} in its sandbox. Grant it network: true for as long as you debug it`,
      );
    const work = {
      id,
      // A token after the last claim's makes the child look for stored steps.
      token: tokenAfter(job.token),
      task: job.task,
      queue: job.queue,
      attempt: Math.max(job.attempt, 1),
      payload: job.payload,
      module,
      policy: inspect === undefined ? policy : { ...policy, timeout: null },
    };
    const own: ChildSetup = inspect === undefined ? setup : { ...setup, inspect, loadTimeout: Infinity };
    return await new Promise((resolve, reject) => {
      const pool = new SingleUsePool(1, own, {
        onEnded: (_job, ending) => resolve(ending),
        storeFor: () => readOnlyStore(database, work),
        onUnloadable: (_module, problem) => reject(new DiscoveryError(`${job.task} does not load. ${problem}`)),
      });
      if (signal.aborted) return resolve({ kind: 'unstarted' });
      signal.addEventListener('abort', () => pool.interrupt(() => true, SHUTDOWN, killGrace));
      pool.run(work);
    });
  } finally {
    await catalog.close();
    await setup.reaper.close();
  }
}

/** The limits that the worker's flags gave the task hold here too. */
function defaultsFor({ policy }: StoredJob, { defaults }: WorkerSettings): PolicyDefaults {
  if (!policy) return defaults;
  const { timeout, maxMemory, maxAttempts } = policy;
  return { ...defaults, timeout, maxMemory, maxAttempts };
}

async function load(catalog: Catalog, task: string, runners: string): Promise<TaskModule> {
  await catalog.load((await discoverTasks(runners)).filter(({ name }) => name === task));
  const module = catalog.find(task);
  if (!module) throw new DiscoveryError(`There is no module for the task "${task}" in ${runners}`);
  return module;
}
