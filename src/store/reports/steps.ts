// A workflow's steps, and a step's workflows, for a job's page.
import type { JobStatus } from '../../job/api/job.ts';
import { queryJson, type Session } from '../connection/session.ts';
import { summarizeError } from './error-summary.ts';

export interface StepRow {
  index: number;
  /** Null for a sleep or a wait. */
  task: string | null;
  /** The name that a wait is for. */
  signal: string | null;
  /** Null also for a job that has been deleted. */
  id: string | null;
  /** `abandoned` is for a sleep or a wait that its workflow has not lived to see end. */
  status: JobStatus | 'abandoned';
  /** The workflow has seen it fail, though its job may have been retried since. */
  hasFailed: boolean;
  error: string | null;
  wakeAt: string | null;
  isWorkflow: boolean;
}

const MOST_FAILED = 20;
const CALLS = `
  select * from runner.calls
  where workflow_id = $1 and round = (select max(round) from runner.calls where workflow_id = $1)`;
const HAS_FAILED = `status in ('failed', 'crashed')`;

/** The first `limit` steps in the order of their calls, and apart from them the first that have failed. */
export async function readSteps(session: Session, workflow: string, limit: number) {
  const [counts] = await queryJson<{ total: number; completed: number; failed: number }>(
    session,
    `select json_build_object(
       'total', count(*), 'completed', count(*) filter (where status = 'completed'), 'failed', count(*) filter (where ${HAS_FAILED})
     ) from (${CALLS}) as call`,
    [workflow],
  );
  const { total = 0, completed = 0, failed = 0 } = counts ?? {};
  return {
    counts: { total, completed, failed },
    failed: failed > 0 ? await readCalls(session, workflow, HAS_FAILED, MOST_FAILED) : [],
    items: await readCalls(session, workflow, 'true', limit),
  };
}

async function readCalls(session: Session, workflow: string, test: string, limit: number): Promise<StepRow[]> {
  const steps = await queryJson<StepRow>(
    session,
    `select json_build_object(
       'index', index, 'task', case when job_id is not null then regexp_replace(signature, ' [^ ]*$', '') end,
       'id', job.id::text, 'signal', signal, 'wakeAt', wake_at,
       'status', coalesce(job.status::text, call.status::text, (select 'abandoned' from runner.finished_jobs where id = $1), 'waiting'),
       'hasFailed', coalesce(call.${HAS_FAILED}, false), 'error', case when job_id is not null and call.${HAS_FAILED} then nullif(outcome, 'null') end,
       'isWorkflow', exists (select from runner.workflows where workflows.job_id = call.job_id)
     )
     from (${CALLS} and ${test} order by index limit ${limit}) as call
     left join lateral (select id, status from runner.jobs where id = call.job_id limit 1) as job on true
     order by index`,
    [workflow],
  );
  return steps.map((step) => ({ ...step, error: step.error && summarizeError(step.error).text }));
}

/**
 * For each of these jobs that is a step of a workflow that has ended without completing: the workflow to retry, so that
 * the step's result is used. With nested ones, that is the outermost which has ended so.
 */
export function findEndedWorkflows(session: Session, ids: string[]) {
  return queryJson<{ step: string; id: string; task: string; round: number }>(
    session,
    `with recursive above as (
       select id as step, id, task, round, options, 0 as depth from runner.jobs where id = any ($1) and options ? 'workflow'
       union all
       select step, workflow.*, depth + 1 from above, lateral (
         select id, task, round, options from runner.finished_jobs
         where id = (above.options ->> 'workflow')::bigint and status <> 'completed' limit 1
       ) as workflow
     )
     select distinct on (step) json_build_object('step', step::text, 'id', id::text, 'task', task, 'round', round)
     from above where depth > 0 order by step, depth desc`,
    [ids],
  );
}
