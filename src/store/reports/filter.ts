import { STATUSES, type StatusFilter } from '../../job/api/job.ts';
import { type Check, identifier, jobId, oneOf, text } from '../../job/options/check.ts';
import { date } from '../../job/options/time.ts';

export interface JobFilter {
  status?: StatusFilter;
  task?: string;
  queue?: string;
  key?: string;
  /** Only jobs whose last error is in this group, as the dashboard's links name it. */
  group?: string;
  /** Only jobs that had finished by then: ISO text with its zone. */
  finishedBy?: string;
  /** Only jobs older than the one with this id. */
  before?: string;
}

export const FILTER_CHECKS = {
  status: oneOf([...STATUSES, 'dead']),
  task: identifier,
  queue: identifier,
  key: identifier,
  group: identifier,
  // As given, since it may have microseconds.
  finishedBy: (value, name) => date(text(value, name), name) && String(value),
  before: jobId,
} satisfies Record<keyof JobFilter, Check<unknown>>;

export const UNFINISHED_STATUSES: StatusFilter[] = ['pending', 'running', 'waiting', 'retrying'];

export const LAST_ERROR =
  '(select runner.error_start(error) from runner.failures where job_id = id order by failures.token desc limit 1)';

/** A condition on the view `jobs`. Its parameters are numbered from 1. */
export function whereClause({ status, task, queue, key, group, finishedBy, before }: JobFilter): {
  sql: string;
  values: unknown[];
} {
  const tests = [
    ['status = any (?)', status && (status === 'dead' ? ['failed', 'crashed'] : [status])],
    ['is_finished = ?', status && !UNFINISHED_STATUSES.includes(status)],
    ['task = ?', task],
    ['queue = ?', queue],
    ['runner.key_of(options) = ?', key],
    [`runner.error_group(${LAST_ERROR}) = ?`, group],
    ['finished_at <= ?', finishedBy],
    ['id < ?', before],
  ] as const;
  const given = tests.filter(([, value]) => value !== undefined);
  return {
    sql: given.map(([test], i) => test.replace('?', () => `$${i + 1}`)).join(' and ') || 'true',
    values: given.map(([, value]) => value),
  };
}
