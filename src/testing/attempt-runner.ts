import type { Ending } from '../job/rules/outcome.ts';
import type { JobStore } from '../job/runtime/host.ts';
import type { ClaimedJob, TaskModule } from '../pool/types.ts';

/** Where a `TestQueue` runs its attempts. */
export interface AttemptRunner {
  /** Resolves to undefined for an unknown task. Rejects if the task's module does not load. */
  find(name: string): Promise<TaskModule | undefined>;
  /** Every task module that loads. */
  modules(): Promise<TaskModule[]>;
  run(job: ClaimedJob, store: JobStore): Promise<Ending>;
  /** Stops the attempt that is running, which then ends as cancelled. */
  cancel(): void;
  close(): Promise<void>;
}
