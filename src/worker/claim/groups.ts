import type { Ending } from '../../job/rules/outcome.ts';
import { groupSizeOf, usualGroupSize } from '../../pool/group-size.ts';
import type { ClaimedJob, TaskModule } from '../../pool/types.ts';

/** Another worker may claim a job that this one has put back, so what is known has to be dropped now and then. */
const MOST_REMEMBERED = 50_000;

/** The jobs at the head of a queue that need smaller groups than their task's others. */
interface Ahead {
  groupSize: number;
  count: number;
}

/**
 * Sorts the jobs of tasks with `perChild` into groups that may share a child. A claim cannot tell those that need a
 * smaller group from the rest, so this also remembers which have been put back, and the next claims are sized for them.
 */
export class Groups {
  /** By job id: the size for the run that follows one which this worker has seen end. */
  readonly #known = new Map<string, { attempt: number; reruns: number; groupSize: number }>();
  readonly #ahead = new WeakMap<TaskModule, Map<ClaimedJob['queue'], Ahead>>();

  /** The group size of the next jobs that a claim will find. */
  nextSize(module: TaskModule, queue: string): number {
    return this.#ahead.get(module)?.get(queue)?.groupSize ?? usualGroupSize(module.policy);
  }

  /** Sorts newly claimed jobs by their group size, in the order in which each size first appears. */
  sort(module: TaskModule, jobs: ClaimedJob[]): Map<number, ClaimedJob[]> {
    const groups = new Map<number, ClaimedJob[]>();
    const aheadByQueue = this.#ahead.get(module);
    for (const job of jobs) {
      const size = this.#sizeOf(job);
      const ahead = aheadByQueue?.get(job.queue);
      if (ahead && (--ahead.count === 0 || size > ahead.groupSize)) aheadByQueue?.delete(job.queue);
      if (!groups.get(size)?.push(job)) groups.set(size, [job]);
    }
    return groups;
  }

  /** The job goes back to the head of its lane, since there was no room for it or its child has died. */
  onPutBack({ module, queue }: ClaimedJob, groupSize: number): void {
    if (groupSize >= usualGroupSize(module.policy)) return;
    const byQueue = this.#ahead.get(module) ?? new Map<ClaimedJob['queue'], Ahead>();
    const ahead = byQueue.get(queue) ?? { groupSize, count: 0 };
    ahead.count++;
    this.#ahead.set(module, byQueue.set(queue, ahead));
  }

  onRerun(job: ClaimedJob, groupSize: number): void {
    const reruns = (job.policy.reruns ?? 0) + 1;
    this.#remember(job.id, { attempt: job.attempt, reruns, groupSize });
    this.onPutBack(job, groupSizeOf({ policy: { ...job.policy, reruns } }, groupSize));
  }

  /** A suspect that has failed alone is the culprit. Its next attempt runs alone too, and so harms no others. */
  onEndedAlone(job: ClaimedJob, ending: Ending): void {
    const wasSuspect = Boolean(job.policy.reruns) || this.#known.has(job.id);
    if (wasSuspect && ending.kind === 'failed')
      this.#remember(job.id, { attempt: job.attempt + 1, reruns: 0, groupSize: 1 });
  }

  #sizeOf(job: ClaimedJob): number {
    const known = this.#known.size > 0 ? this.#known.get(job.id) : undefined;
    const isCurrent = known?.attempt === job.attempt && known.reruns === (job.policy.reruns ?? 0);
    return groupSizeOf(job, isCurrent ? known.groupSize : undefined);
  }

  #remember(id: string, next: { attempt: number; reruns: number; groupSize: number }): void {
    if (this.#known.size >= MOST_REMEMBERED) this.#known.clear();
    this.#known.set(id, next);
  }
}
