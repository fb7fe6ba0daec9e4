import type { Logger } from 'pino';
import type { Catalog } from '../catalog/catalog.ts';
import { unmatchedPatterns } from '../catalog/untrusted/granted.ts';
import { formatSize } from '../job/size.ts';
import { formatDuration } from '../job/time.ts';
import type { WorkerSettings } from './options.ts';

/** Says what a worker has started with, and what looks like a mistake in that. */
export function logStart(log: Logger, settings: WorkerSettings, catalog: Catalog, database: string): void {
  const { runners, sandbox, queues, concurrency, timeout, maxAttempts, maxMemory } = settings;
  const found = catalog.reports.map(({ name }) => name);
  if (found.length === 0) log.warn('There are no task modules in %s', runners);
  for (const pattern of unmatchedPatterns(found, sandbox))
    log.warn('The sandbox grant for "%s" matches no task', pattern);
  const limits = {
    concurrency,
    timeout: timeout && formatDuration(timeout),
    maxAttempts,
    maxMemory: maxMemory && formatSize(maxMemory),
  };
  log.info({ database, tasks: catalog.names, queues, ...limits }, 'worker started');
}
