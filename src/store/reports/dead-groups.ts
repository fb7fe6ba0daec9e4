// The dead letters by cause. The cost depends on the number of groups, and not of jobs.
import { queryJson, type Session } from '../connection/session.ts';
import { type ErrorSummary, summarizeError } from './error-summary.ts';

export interface DeadGroup {
  task: string;
  /** "origin-wording", or the origin alone for all its wordings. See src/job/errors/group.ts. */
  group: string;
  count: number;
  /** When the first of them died. */
  since: string;
  /** Of the last to die. */
  error: ErrorSummary['text'];
  place: ErrorSummary['place'];
  id: string;
  at: string;
}

const MOST_GROUPS = 100;
/** An origin with more wordings than this has data in its messages that looks like words, so it is one group. */
const MOST_WORDINGS = 8;
/** How many of a group's latest jobs are read for their messages. */
const SAMPLE = 200;

const LAST_ERROR = '(select error from runner.failures where job_id = dead.job_id order by token desc limit 1)';

/** Some dead letters of the group in the row `chosen`, whose `wording` is null if it has them all. */
function lettersOf(order: 'asc' | 'desc', limit: number): string {
  const branch = (test: string) => `(
    select job_id, died_at from runner.dead_letters where task = chosen.task and origin = chosen.origin and ${test}
    order by died_at ${order}, job_id ${order} limit ${limit}
  )`;
  return `(${branch('wording = chosen.wording')} union all ${branch('chosen.wording is null')})`;
}

/** The largest groups, largest first, with the numbers of all groups and of their jobs. */
export async function readDeadGroups(session: Session, task?: string) {
  const rows = await queryJson<DeadGroup & { groups: number; jobs: number }>(
    session,
    `with wordings as (
       select task, origin, wording, sum(count) as count, count(*) over (partition by task, origin) as wordings
       from (table runner.dead_totals union all table runner.dead_changes) as counts
       where task = coalesce($1, task) group by task, origin, wording having sum(count) > 0
     ), groups as (
       select task, origin, case when wordings <= ${MOST_WORDINGS} then wording end as wording, sum(count) as count
       from wordings group by 1, 2, 3
     )
     select json_build_object(
       'task', task, 'group', concat_ws('-', origin, wording), 'count', count, 'groups', groups, 'jobs', jobs,
       'since', first.died_at, 'error', ${LAST_ERROR}, 'id', dead.job_id::text, 'at', dead.died_at
     )
     from (
       select *, count(*) over () as groups, sum(count) over () as jobs from groups
       order by count desc, task, origin, wording limit ${MOST_GROUPS}
     ) as chosen, lateral ${lettersOf('desc', 1)} as dead, lateral ${lettersOf('asc', 1)} as first
     order by count desc, task, origin, wording`,
    [task],
  );
  const items = rows.map(({ groups: _groups, jobs: _jobs, ...group }): DeadGroup => {
    const { text, place } = summarizeError(group.error);
    return { ...group, error: text, place };
  });
  return { items, groups: rows[0]?.groups ?? 0, jobs: rows[0]?.jobs ?? 0 };
}

/** The different messages among a group's latest jobs, commonest first. `id` is of the latest job with each. */
export async function readMessages(session: Session, task: string, group: string) {
  const [origin, wording] = group.split('-');
  const rows = await session.query(
    `select job_id, ${LAST_ERROR}
     from (select $1::text as task, $2::text as origin, $3::text as wording) as chosen, lateral ${lettersOf('desc', SAMPLE)} as dead`,
    [task, origin, wording],
  );
  const messages = new Map<string, { text: string; count: number; id: string }>();
  for (const [id = '', error = ''] of rows) {
    const { text } = summarizeError(error);
    const message = messages.get(text) ?? { text, count: 0, id };
    messages.set(text, { ...message, count: message.count + 1 });
  }
  return { items: [...messages.values()].sort((a, b) => b.count - a.count), sampled: rows.length };
}
