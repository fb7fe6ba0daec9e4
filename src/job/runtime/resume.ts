import type { WorkflowContext } from '../api/workflow.ts';
import { Context } from './context.ts';
import { type Progress, Replay } from './replay.ts';

/**
 * A workflow with fewer calls than this is replayed from the top each time. That costs little, and shows code that
 * does not replay while it is being written.
 */
const WORTH_KEEPING = 32;
const MOST_KEPT = 64;
/** In characters of outcomes. */
const HEAVIEST_KEPT = 64 * 1024 * 1024;

/** Runs of long workflows, oldest first. Picking one up where it was keeps a sequence from taking quadratic time. */
export type KeptRuns = Map<string, Replay>;

/** Runs a workflow until it ends or must wait. */
export async function resumeWorkflow(
  start: (wf: WorkflowContext) => unknown,
  context: Context,
  kept: KeptRuns,
): Promise<Progress> {
  const store = Context.store(context);
  let replay = kept.get(context.jobId);
  kept.delete(context.jobId);
  let progress = await replay?.resume(store);
  if (!replay || !progress) {
    replay = new Replay(start, context);
    progress = (await replay.resume(store)) as Progress;
  }
  if (progress.kind === 'waits' && replay.calls >= WORTH_KEEPING) keep(kept.set(context.jobId, replay));
  return progress;
}

function keep(kept: KeptRuns): void {
  let weight = [...kept.values()].reduce((sum, replay) => sum + replay.weight, 0);
  for (const [id, replay] of kept) {
    // The newest stays whatever it weighs: replaying it would take as much memory.
    if (kept.size === 1 || (kept.size <= MOST_KEPT && weight <= HEAVIEST_KEPT)) return;
    kept.delete(id);
    weight -= replay.weight;
  }
}
