// Changes many jobs: it lists them, asks, and then changes those and no others.
import type { JobStatus } from '../../job/api/job.ts';
import type { JobMark, Page } from '../../store/reports/browse.ts';
import type { readMessages } from '../../store/reports/dead-groups.ts';
import type { Changed } from '../changes.ts';
import { notify } from './action.tsx';
import { count, plural } from './format.ts';
import { type Answer, request } from './request.ts';
import type { Params } from './route.tsx';

const BATCH = 2000;
const MOST_ERRORS_NAMED = 5;
const DEAD: JobStatus[] = ['failed', 'crashed', 'cancelled'];

export const BULK = {
  retry: { verb: 'Retry', done: 'Retried', statuses: [...DEAD, 'retrying'], warning: '' },
  hurry: {
    verb: 'Run now',
    done: 'Brought forward',
    statuses: ['pending'],
    warning: 'Those due later become due now.',
  },
  cancel: {
    verb: 'Cancel',
    done: 'Cancelled',
    statuses: ['pending', 'running', 'retrying', 'waiting'],
    warning: 'Any that is running by then is killed, and so are the steps of a workflow.',
  },
  purge: { verb: 'Purge', done: 'Purged', statuses: [...DEAD, 'completed'], warning: 'They are deleted for good.' },
} satisfies Record<string, { verb: string; done: string; statuses: JobStatus[]; warning: string }>;

export type BulkChange = keyof typeof BULK;

export function describeFilter({ status, task, queue, key, search, group }: Params): string {
  return [
    status && `status ${status}`,
    task && `task ${task}`,
    queue && `queue ${queue}`,
    key && `key ${key}`,
    search && `the text “${search}”`,
    group && 'one cause of failure',
  ]
    .filter(Boolean)
    .join(', ');
}

/** `errors` are some of those that the jobs have failed with. Leaving the view stops the counting. */
export async function changeMatching(change: BulkChange, filter: Params, errors: string[] = []) {
  const view = location.search;
  const jobs: JobMark[] = [];
  for (let before: string | null | undefined; before !== null; ) {
    notify(`Counting… ${plural(jobs.length, 'job')} so far.`);
    const page: Page<JobMark> = await request('marks', { ...filter, before });
    if (location.search !== view) return undefined;
    jobs.push(...page.items);
    before = page.next;
  }
  const { task, group } = filter;
  const messages =
    task && group ? await request<Answer<typeof readMessages>>('dead/messages', { task, group }) : undefined;
  const which = describeFilter(filter);
  return changeJobs(
    change,
    jobs,
    which ? `with ${which}` : 'of every kind',
    messages?.items.map(({ text }) => text) ?? errors,
  );
}

export async function changeJobs(change: BulkChange, chosen: JobMark[], which: string, errors: string[]) {
  const { verb, done, statuses, warning } = BULK[change];
  const applies = ({ status }: JobMark) => (statuses as JobStatus[]).includes(status);
  const [jobs, others] = [chosen.filter(applies), chosen.filter((job) => !applies(job))];
  const leftOut = others.length > 0 && `${verb} does not apply to ${byStatus(others)}.`;
  if (jobs.length === 0) return leftOut || 'No job matches any longer.';
  const question = [
    `${verb}${change === 'hurry' ? ':' : ''} ${plural(jobs.length, 'job')} ${which}? (${byStatus(jobs)})`,
    listErrors(errors),
    warning,
    leftOut,
  ];
  if (!confirm(question.filter(Boolean).join('\n\n'))) return undefined;

  const total: Changed = { count: 0, skipped: {}, orphans: 0 };
  for (let i = 0; i < jobs.length; i += BATCH) {
    const soFar = `${done} ${plural(total.count, 'job')} of ${count(jobs.length)} so far.`;
    notify(soFar);
    const body = { jobs: jobs.slice(i, i + BATCH).map(({ id, round }) => `${id}.${round}`) };
    const changed = await request<Changed>(`jobs/${change === 'hurry' ? 'retry' : change}`, {}, body).catch(
      ({ message }) => Promise.reject(new Error(i > 0 ? `${soFar} ${message}` : message)),
    );
    total.count += changed.count;
    total.orphans += changed.orphans;
    for (const [reason, number] of Object.entries(changed.skipped))
      total.skipped[reason] = (total.skipped[reason] ?? 0) + number;
  }
  return [
    `${done} ${plural(total.count, 'job')}.`,
    ...Object.entries(total.skipped).map(([reason, number]) => `Skipped ${count(number)}: ${reason}.`),
    total.orphans > 0 && `Steps of workflows that have ended: ${count(total.orphans)}. Retry those workflows to go on.`,
  ]
    .filter(Boolean)
    .join(' ');
}

function byStatus(jobs: JobMark[]): string {
  const counts = new Map<string, number>();
  for (const { status } of jobs) counts.set(status, (counts.get(status) ?? 0) + 1);
  return [...counts].map(([status, number]) => `${number.toLocaleString('en')} ${status}`).join(', ');
}

function listErrors(errors: string[]): string {
  const distinct = [...new Set(errors)];
  const more = distinct.length > MOST_ERRORS_NAMED ? ['…and other messages'] : [];
  return [...distinct.slice(0, MOST_ERRORS_NAMED).map((error) => `• ${error}`), ...more].join('\n');
}
