// Counts the unfinished jobs for the dashboard, at a cost that does not grow with their number.
import type { Database } from '../connection/database.ts';
import { queryJson, queryValue, type Session } from '../connection/session.ts';
import type { Count } from './job-counts.ts';

export interface BacklogCount extends Count {
  task: string;
  isEstimate: boolean;
}

/** Up to this many unfinished jobs are all read. */
const MOST_COUNTED = 15_000;
/** Beyond that, this many of the table's pages are. */
const PAGES_SAMPLED = 150;
/** Fewer jobs than this in those pages say too little, as when a backlog has just drained. Then all are read. */
const SMALLEST_SAMPLE = 300;
/** A task and queue with this many jobs in the sample is estimated from it. The others are counted. */
const LEAST_IN_SAMPLE = 20;

const COLUMNS = 'task, queue, status, coalesce(parked_at, run_at) as place';
const PAGES = `greatest(pg_relation_size('runner.unfinished_jobs') / current_setting('block_size')::float8, ${PAGES_SAMPLED})`;
/**
 * The jobs in one page of each equal part of the table, with the number that each stands for. Jobs lie in the order in
 * which they came, so this is far more accurate than `tablesample`, which picks any pages. The place within each part is
 * arbitrary, or it could fall into step with a producer that takes its tasks in turn.
 */
const SAMPLE = `(
  select job.*, step as weight
  from (select ${PAGES} / ${PAGES_SAMPLED} as step offset 0) as spacing, generate_series(0, ${PAGES_SAMPLED - 1}) as n,
    floor((n + abs(hashint4(n) % 1000) / 1000.0) * step) as page, lateral (
      select ${COLUMNS}, run_at is not null as is_in_lane from runner.unfinished_jobs
      where ctid >= format('(%s,0)', page)::tid and ctid < format('(%s,0)', page + 1)::tid offset 0
    ) as job
) as sampled`;
const LANE = 'runner.lane_of(task, queue)';

/** A statement that sums `jobs`, whose rows have `COLUMNS` and a `weight`: the number of jobs that each stands for. */
const sumOf = (jobs: string) => `
  select json_build_object(
    'task', task, 'queue', queue, 'status', status, 'due', due, 'count', round(sum(weight)), 'isEstimate', max(weight) <> 1,
    'age', case when due then extract(epoch from runner.now() - min(place)) * 1000 end
  )
  from (select *, coalesce(status <> 'running' and place <= runner.now(), false) as due from (${jobs}) as job) as job
  group by task, queue, status, due`;

/** A subquery with the id of every running job, and of some others. */
export const CLAIMED_IDS = 'array(select unnest(job_ids) from runner.claims)';

export function countBacklog(database: Database): Promise<BacklogCount[]> {
  return database.transaction(async (session) => {
    // On a large table the planner would spend most of a second compiling these, and read past their limits to sort.
    await session.query("select set_config('jit', 'off', true), set_config('enable_bitmapscan', 'off', true)");
    return countOrEstimate(session);
  });
}

async function countOrEstimate(session: Session): Promise<BacklogCount[]> {
  const isLarge = await queryValue(
    session,
    `select 1 where (select true from runner.unfinished_jobs order by id offset ${MOST_COUNTED} limit 1)
       and (select true from ${SAMPLE} offset ${SMALLEST_SAMPLE} limit 1)`,
  );
  if (!isLarge) return queryJson(session, sumOf(`select ${COLUMNS}, 1 as weight from runner.unfinished_jobs`));
  return queryJson(
    session,
    `with sample as (
       select task, queue, status, min(place) as place, ${LANE} as lane, is_in_lane, count(*) as size, sum(weight) as weight
       from ${SAMPLE} where status <> 'running' group by task, queue, status, place <= runner.now(), is_in_lane
     ), large as (
       select lane from sample where is_in_lane group by lane having sum(size) >= ${LEAST_IN_SAMPLE}
     ), gap as (
       -- The parts of the index of lanes that lie between the large ones.
       select coalesce(lag(lane) over (order by lane), -9223372036854775808) as low, lane as high
       from (select lane from large union all select 9223372036854775807) as bound
     ), small as (
       select job.* from gap, lateral (
         select ${COLUMNS}, ${LANE} as lane from runner.unfinished_jobs
         where run_at is not null and ${LANE} > low and ${LANE} < high and status <> 'running'
         order by ${LANE} limit ${MOST_COUNTED}
       ) as job
       order by lane limit ${MOST_COUNTED}
     ), counted as (
       -- If there were too many, the lanes from the last one that was read on are estimated too.
       select * from small where (select count(*) from small) < ${MOST_COUNTED} or lane < (select max(lane) from small)
     ), oldest as (
       -- A sample would miss the job that has waited longest. It weighs nothing, since the sample stands for it.
       select job.* from large, lateral (
         select ${COLUMNS} from runner.unfinished_jobs where run_at is not null and ${LANE} = lane and status <> 'running'
         order by priority, run_at limit 1
       ) as job
     )
     ${sumOf(`
       select task, queue, status, place, weight from sample
       where not is_in_lane or lane not in (select distinct lane from counted)
       union all select task, queue, status, place, 1 from counted
       union all select *, 0 from oldest
       union all select ${COLUMNS}, 1 from runner.unfinished_jobs where id = any (${CLAIMED_IDS}) and status = 'running'`)}`,
  );
}
