// What a worker does about news from the database: a notification, a cancel, or the loss of its lease.
import { among, type ClaimId } from '../job/rules/outcome.ts';
import { CANCELLED } from '../pool/failures.ts';
import type { ClaimedJob } from '../pool/types.ts';
import type { Notice } from '../store/queries/workers/notices.ts';
import type { WorkerParts } from './lifecycle/wiring.ts';
import { lostFailure } from './maintenance/reclaimer.ts';
import { serves } from './options.ts';

export function routeNotice(parts: WorkerParts, notice: Notice): void {
  const { settings, catalog, backlog, dispatcher, executor, maintenance } = parts;
  switch (notice.kind) {
    case 'lane':
      if (!serves(settings, notice.head.queue) || !catalog.has(notice.head.task)) return;
      backlog.add(notice.head);
      return executor.wake();
    case 'freed':
      backlog.free(notice.task);
      return executor.wake();
    case 'cancelling':
      return maintenance.hurry('Cancelling');
    case 'paused':
      return dispatcher.handBackPrefetched();
    case 'resumed':
      return maintenance.hurry('Polling for jobs');
  }
}

/** Stops those of these jobs that can be stopped now. Returns whether maintenance should ask again shortly. */
export function cancelJobs({ settings, dispatcher, pool }: WorkerParts, claims: ClaimId[]): boolean {
  const isCancelled = among(claims);
  if (dispatcher.hasPrefetched(isCancelled)) dispatcher.handBackPrefetched();
  pool.stopJobs(isCancelled, CANCELLED, settings.killGrace);
  // A hung job can be held for minutes, and nothing more can be done about it.
  return pool.hungJobs.filter(isCancelled).length < claims.length;
}

/** Another worker may soon reclaim this one's jobs. Those that it would rerun, or that hold a limit, must be gone by then. */
export function onLeaseInDoubt(parts: WorkerParts): void {
  // The embedded database is silent for every worker or for none, as during a long transaction. Afterwards each waits
  // a lease before it reclaims. Only a worker with a longer lease could overlook the silence.
  if (parts.connections.isEmbedded && parts.lease.isLongest) return parts.dispatcher.handBackPrefetched();
  killJobs(
    parts,
    ({ policy }) => policy.retryOnCrash || policy.concurrency !== undefined,
    'could not reach the database',
  );
}

export function onLeaseRevoked(parts: WorkerParts): void {
  killJobs(parts, () => true, 'learned that its lease had been revoked');
}

export function killUnclaimedJobs(parts: WorkerParts, matches: (job: ClaimedJob) => boolean): void {
  if (parts.dispatcher.jobs.some(matches)) killJobs(parts, matches, 'found that the database had lost a claim');
}

function killJobs({ log, dispatcher, pool }: WorkerParts, matches: (job: ClaimedJob) => boolean, why: string): void {
  log.warn('This worker %s', why);
  dispatcher.handBackPrefetched();
  pool.interrupt(matches, lostFailure(`Its worker ${why}, and killed it so that no rerun would overlap it`), 0);
}
