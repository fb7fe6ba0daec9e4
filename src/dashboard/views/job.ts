import type { AttemptError, JobStatus } from '../../job/api/job.ts';
import type { Session } from '../../store/connection/session.ts';
import { readJobPage } from '../../store/reports/job-page.ts';
import { findEndedWorkflows } from '../../store/reports/steps.ts';

export interface AttemptView {
  round: number;
  attempt: number;
  /** Set on the attempt that gave the job its present status, unless that attempt failed. */
  status?: JobStatus;
  error?: AttemptError;
  output: string;
}

const MOST_ATTEMPTS = 50;
/** In characters. A workflow's attempt has output from each resumption. */
const MOST_OUTPUT = 100_000;

export async function jobView(session: Session, id: string) {
  const { errors, error: _error, outputs, ...job } = await readJobPage(session, id);
  const attempts = new Map<string, AttemptView>();
  const attemptOf = ({ round, attempt }: { round: number; attempt: number }) => {
    const key = `${round} ${attempt}`;
    return attempts.get(key) ?? (attempts.set(key, { round, attempt, output: '' }).get(key) as AttemptView);
  };
  for (const error of errors) attemptOf(error).error = error;
  for (const each of outputs) attemptOf(each).output = (attemptOf(each).output + each.output).slice(-MOST_OUTPUT);
  if (job.attempt > 0 && !attemptOf(job).error) attemptOf(job).status = job.status;
  const newestFirst = [...attempts.values()].sort((a, b) => b.round - a.round || b.attempt - a.attempt);
  const [endedWorkflow] = job.parentId === null ? [] : await findEndedWorkflows(session, [id]);
  return {
    ...job,
    attempts: newestFirst.slice(0, MOST_ATTEMPTS),
    omitted: Math.max(newestFirst.length - MOST_ATTEMPTS, 0),
    /** The workflow that it is a step of, if that has ended without completing. */
    endedWorkflow: endedWorkflow ?? null,
  };
}
