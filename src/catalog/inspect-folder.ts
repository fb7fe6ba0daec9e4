import { pino } from 'pino';
import type { TaskReport } from '../job/rules/policy.ts';
import { Reaper } from '../pool/process/reaper.ts';
import { Catalog } from './catalog.ts';
import { discoverTasks } from './discover.ts';
import type { CatalogSettings } from './loader.ts';

/** Loads the runners folder as a worker would, and reports on each task without running any job. */
export async function inspectFolder(settings: CatalogSettings & { loadTimeout: number }): Promise<TaskReport[]> {
  const { runners, loadTimeout } = settings;
  const files = await discoverTasks(runners);
  const reaper = new Reaper();
  const catalog = new Catalog(settings, { reaper, loadTimeout, killGrace: 0, log: pino({ level: 'silent' }) });
  try {
    await catalog.load(files);
    return catalog.reports;
  } finally {
    await catalog.close();
    await reaper.close();
  }
}
