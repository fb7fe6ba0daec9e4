import type { WorkflowContext } from '../api/workflow.ts';
import { Context } from './context.ts';
import { Replay, type ReplayResult } from './replay.ts';

/**
 * A workflow with fewer calls than this is not cached, and replays from the top each time. That is cheap, and it
 * exposes non-deterministic code during development.
 */
const MIN_CALLS_TO_CACHE = 32;
const MAX_CACHED_RUNS = 64;
/** The cache's total size, in characters of outcomes. */
const MAX_CACHE_SIZE = 64 * 1024 * 1024;

/**
 * The suspended runs of long workflows by job id, oldest first. Resuming from here keeps a long sequence of steps from
 * taking quadratic time.
 */
export type ReplayCache = Map<string, Replay>;

/** Runs a workflow until it ends or must wait. */
export async function resumeWorkflow(
  start: (wf: WorkflowContext) => unknown,
  context: Context,
  cache: ReplayCache,
): Promise<ReplayResult> {
  const store = Context.store(context);
  let replay = cache.get(context.jobId);
  cache.delete(context.jobId);
  let result = await replay?.resume(store);
  if (!replay || !result) {
    replay = new Replay(start, context);
    result = (await replay.resume(store)) as ReplayResult;
  }
  if (result.kind === 'suspended' && replay.calls >= MIN_CALLS_TO_CACHE) evictOldest(cache.set(context.jobId, replay));
  return result;
}

function evictOldest(cache: ReplayCache): void {
  let totalSize = [...cache.values()].reduce((sum, replay) => sum + replay.outcomeSize, 0);
  for (const [id, replay] of cache) {
    // The newest run stays whatever its size, because replaying it would take as much memory.
    if (cache.size === 1 || (cache.size <= MAX_CACHED_RUNS && totalSize <= MAX_CACHE_SIZE)) return;
    cache.delete(id);
    totalSize -= replay.outcomeSize;
  }
}
