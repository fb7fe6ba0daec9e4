import type { TaskLogger } from '../api/task.ts';
import type { ChainedJob } from '../rules/follow-ups.ts';

/** How much of a workflow's history a replay has already read. */
export interface HistoryCursor {
  round: number;
  /** How many stored calls the replay has read. */
  calls: number;
  seen: number;
}

/** The database operations available to one running job. */
export interface JobStore {
  /** The result's JSON, if the step is stored. */
  readStep(name: string): Promise<string | undefined>;
  saveStep(name: string, result: string, chained: ChainedJob[]): Promise<void>;
  saveProgress(json: string): Promise<void>;
  /** A page of history, as the database's `workflow_history` gives it. */
  history(cursor: HistoryCursor): Promise<string>;
}

/** One claim of a job, as the code that runs it sees it. */
export interface RunningJob {
  id: string;
  token: number;
  attempt: number;
  maxAttempts: number;
  /** Absent for the default queue. */
  queue?: string;
  /** Absent or empty for a job that has none. */
  key?: string;
  /** JSON text. */
  payload: string;
}

/** What an attempt needs from wherever it runs: a child, or a test's own process. */
export interface Host {
  /** Set in a sandbox, with the folders that it is granted. */
  sandbox?: { input?: string; output?: string };
  logger(task: string, job: RunningJob): TaskLogger;
  makeTmpDir(job: RunningJob): string;
  store(job: RunningJob): JobStore;
}
