export {
  type AddOptions,
  type BulkOptions,
  type JobId,
  type JobToAdd,
  Queue,
  type RetryOptions,
} from './client/queue.ts';
export type { DashboardOptions } from './dashboard/options.ts';
export type { CronOptions } from './job/cron.ts';
export {
  DatabaseError,
  DiscoveryError,
  JobCancelledError,
  JobNotFoundError,
  JobStateError,
  NoRetryError,
  OutOfMemoryError,
  PayloadError,
  ReplayError,
  ResultError,
  ResultTimeoutError,
  RunnerError,
  StepFailedError,
  TaskFailedError,
  TaskTimeoutError,
  UnknownTaskError,
  UsageError,
  WorkerCrashedError,
  WorkerShutdownError,
} from './job/errors.ts';
export { TaskException } from './job/exception.ts';
export type { SandboxGrant } from './job/grants.ts';
export type {
  AttemptError,
  AttemptOutput,
  FailureCause,
  Job,
  JobStatus,
  LateOutcome,
  QueueInfo,
  StatusFilter,
} from './job/job.ts';
export type { ConcurrencyOptions, RateLimitOptions } from './job/limits.ts';
export type { ErrorPattern } from './job/match.ts';
export type { BackoffOptions, EnqueueOptions, JobOptions } from './job/options.ts';
export type { IdOf, PayloadOf, ResultOf, TaskName, Tasks } from './job/registry.ts';
export type { Size } from './job/size.ts';
export { type TaskContext, type TaskDefinition, type TaskLogger, task } from './job/task.ts';
export type { Duration } from './job/time.ts';
export { type Workflow, type WorkflowContext, type WorkflowDefinition, workflow } from './job/workflow.ts';
export type { JobFilter } from './store/filter.ts';
export type { ConnectionOptions } from './store/target.ts';
export type { CompletedEvent, FailedEvent, JobEvents } from './worker/events.ts';
export type { WorkerOptions } from './worker/options.ts';
export { Worker } from './worker/worker.ts';
