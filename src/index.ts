export {
  type AddOptions,
  type BulkOptions,
  type JobId,
  type JobToAdd,
  Queue,
  type RetryOptions,
  type ScheduleOptions,
  type SignalOptions,
} from './client/queue.ts';
export type { DashboardOptions } from './dashboard/options.ts';
export type {
  AttemptError,
  AttemptOutput,
  DeadLetter,
  FailureCause,
  Job,
  JobStatus,
  LateOutcome,
  QueueInfo,
  ScheduleInfo,
  StatusFilter,
  Usage,
} from './job/api/job.ts';
export type { IdOf, PayloadOf, ResultOf, SignalValue, TaskName, Tasks } from './job/api/registry.ts';
export { type TaskContext, type TaskDefinition, type TaskLogger, task } from './job/api/task.ts';
export { type Workflow, type WorkflowContext, type WorkflowDefinition, workflow } from './job/api/workflow.ts';
export {
  CpuLimitError,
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
  SignalTimeoutError,
  StepFailedError,
  TaskFailedError,
  TaskTimeoutError,
  UnknownTaskError,
  UsageError,
  WorkerCrashedError,
  WorkerShutdownError,
} from './job/errors/classes.ts';
export { TaskException } from './job/errors/exception.ts';
export type { ErrorPattern } from './job/errors/match.ts';
export type { CronOptions } from './job/options/cron.ts';
export type { GrantedJob, SandboxGrant } from './job/options/grants.ts';
export type { BackoffOptions, DebounceOptions, EnqueueOptions, JobOptions } from './job/options/job-options.ts';
export type { ConcurrencyOptions, RateLimitOptions } from './job/options/limits.ts';
export type { Size } from './job/options/size.ts';
export type { Duration } from './job/options/time.ts';
export type { JobFilter } from './store/reports/filter.ts';
export type { ConnectionOptions } from './store/target/target.ts';
export type { WorkerOptions } from './worker/options.ts';
export type { CompletedEvent, FailedEvent, JobEvents, JobListeners } from './worker/settle/listeners.ts';
export { Worker } from './worker/worker.ts';
