import type { Ending } from '../job/rules/outcome.ts';
import type { JobStore } from '../job/runtime/host.ts';
import type { ClaimedJob, TaskModule } from '../pool/types.ts';

/** Where a `TestQueue` runs its attempts. */
export interface AttemptRunner {
  /** Nothing for an unknown task. Throws for one whose module does not load. */
  find(name: string): Promise<TaskModule | undefined>;
  /** All those that load. */
  modules(): Promise<TaskModule[]>;
  run(work: ClaimedJob, store: JobStore): Promise<Ending>;
  /** Stops the attempt that is running, which then ends as cancelled. */
  cancel(): void;
  close(): Promise<void>;
}
