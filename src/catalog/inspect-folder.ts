import { pino } from 'pino';
import type { PolicyDefaults, TaskReport } from '../job/policy.ts';
import { Reaper } from '../pool/reaper.ts';
import { Catalog } from './catalog.ts';
import { discoverTasks } from './discover.ts';

/** What a worker would find in the folder, without running any job. */
export async function inspectFolder(settings: {
  runners: string;
  loadTimeout: number;
  defaults: PolicyDefaults;
}): Promise<TaskReport[]> {
  const { runners, loadTimeout, defaults } = settings;
  const files = await discoverTasks(runners);
  const reaper = new Reaper();
  const catalog = new Catalog(files, defaults, { reaper, loadTimeout, killGrace: 0, log: pino({ level: 'silent' }) });
  try {
    await catalog.load();
    return catalog.reports;
  } finally {
    await catalog.close();
    await reaper.close();
  }
}
