import { type Check, identifier, jobId, oneOf } from '../job/check.ts';
import { STATUSES, type StatusFilter } from '../job/job.ts';

export interface JobFilter {
  status?: StatusFilter;
  task?: string;
  queue?: string;
  key?: string;
  /** Only jobs older than the one with this id. */
  before?: string;
}

export const FILTER_CHECKS = {
  status: oneOf([...STATUSES, 'dead']),
  task: identifier,
  queue: identifier,
  key: identifier,
  before: jobId,
} satisfies Record<keyof JobFilter, Check<unknown>>;

/** A condition on the jobs table. Its parameters are numbered from 1. */
export function whereClause({ status, task, queue, key, before }: JobFilter): { sql: string; values: unknown[] } {
  const tests = [
    ['status = any (?)', status && (status === 'dead' ? ['failed', 'crashed'] : [status])],
    ['task = ?', task],
    ['queue = ?', queue],
    ['runner.key_of(options) = ?', key],
    ['id < ?', before],
  ] as const;
  const given = tests.filter(([, value]) => value !== undefined);
  return {
    sql: given.map(([test], i) => test.replace('?', () => `$${i + 1}`)).join(' and ') || 'true',
    values: given.map(([, value]) => value),
  };
}
