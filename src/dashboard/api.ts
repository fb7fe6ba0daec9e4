import { type Context, Hono } from 'hono';
import type { Client } from '../client/client.ts';
import { JobStateError } from '../job/errors/classes.ts';
import { boolean, checkOptions, identifier, integer, jobId, listOf, oneOf } from '../job/options/check.ts';
import { queryValue } from '../store/connection/session.ts';
import { browseJobs, browseMarks, readMarks, readRows } from '../store/reports/browse.ts';
import { readDeadGroups, readMessages } from '../store/reports/dead-groups.ts';
import { FILTER_CHECKS } from '../store/reports/filter.ts';
import { readValue } from '../store/reports/job-page.ts';
import { listSchedules } from '../store/reports/list-schedules.ts';
import { searchText } from '../store/reports/search.ts';
import { readSteps } from '../store/reports/steps.ts';
import { TASK_RANGES } from '../store/reports/task-activity.ts';
import { CHANGES, changeSeen, seenJobs } from './changes.ts';
import { jobView } from './views/job.ts';
import { overview, RANGES } from './views/overview.ts';
import { tasksView } from './views/tasks.ts';

export interface ApiEnv {
  Bindings: { readOnly: boolean };
  /** The database's clock, in milliseconds since 1970. */
  Variables: { now: number };
}

/** These two are one more than the page shows, which tells it that there are more. */
const ROWS_LISTED = 51;
const SCHEDULES_LISTED = 101;
const MARKS_LISTED = 10_000;

const keyOf = <T extends object>(choices: T) => oneOf(Object.keys(choices) as (keyof T & string)[]);
const idIn = (c: Context) => jobId(c.req.param('id'), 'The id');
const changeIn = (c: Context) => keyOf(CHANGES)(c.req.param('change'), 'The change');
const bodyOf = async (c: Context) => Object(await c.req.json());

function filterIn(c: Context) {
  const { path: _path, ...filter } = c.req.query();
  return checkOptions(filter, FILTER_CHECKS);
}

export function api(client: Client): Hono<ApiEnv> {
  const { database } = client;
  return new Hono<ApiEnv>()
    .use(async (c, next) => {
      c.header('cache-control', 'no-store');
      c.header('x-read-only', String(c.env.readOnly));
      if (c.env.readOnly && c.req.method !== 'GET') return c.json({ error: 'This dashboard is read-only' }, 403);
      c.set('now', Number(await queryValue(database, 'select floor(extract(epoch from runner.now()) * 1000)')));
      const began = performance.now();
      await next();
      return c.header('x-now', String(Math.round(c.var.now + performance.now() - began)));
    })
    .get('/overview', async (c) => {
      return c.json(await overview(database, keyOf(RANGES)(c.req.query('range') ?? '5m', 'range'), c.var.now));
    })
    .get('/tasks', async (c) => {
      const { range = '24h', task } = c.req.query();
      const only = task === undefined ? undefined : identifier(task, 'task');
      return c.json(await tasksView(database, keyOf(TASK_RANGES)(range, 'range'), c.var.now, only));
    })
    .get('/jobs', async (c) => c.json(await browseJobs(database, filterIn(c), ROWS_LISTED)))
    .get('/marks', async (c) => c.json(await browseMarks(database, filterIn(c), MARKS_LISTED)))
    .get('/rows', async (c) =>
      c.json(await readRows(database, listOf(jobId)(c.req.query('ids')?.split(',') ?? [], 'ids'))),
    )
    .get('/jobs/:id', async (c) => c.json(await jobView(database, idIn(c))))
    .get('/jobs/:id/steps', async (c) => {
      const limit = integer(1, 2 ** 30)(Number(c.req.query('limit') ?? 100), 'limit');
      return c.json(await readSteps(database, idIn(c), limit));
    })
    .get('/jobs/:id/values/:value', async (c) => {
      const name = oneOf(['payload', 'result'])(c.req.param('value'), 'The value');
      return c.json({ json: await readValue(database, idIn(c), name) });
    })
    .get('/schedules', async (c) => {
      const { path: _path, ...page } = c.req.query();
      const checked = checkOptions(page, { task: identifier, after: searchText });
      return c.json(await listSchedules(database, { ...checked, limit: SCHEDULES_LISTED }));
    })
    .get('/dead', async (c) => c.json(await readDeadGroups(database, filterIn(c).task)))
    .get('/dead/messages', async (c) => {
      const { task, group } = filterIn(c);
      return c.json(await readMessages(database, identifier(task, 'task'), identifier(group, 'group')));
    })
    .post('/jobs/:id/:change', async (c) => {
      const [id, change, { round }] = [idIn(c), changeIn(c), await bodyOf(c)];
      const [job] = await readMarks(database, [id]);
      if (job && round !== undefined && job.round !== round)
        throw new JobStateError(`Job ${id} has been retried meanwhile, so it was left alone`);
      await client.changeOne(CHANGES[change], id);
      return c.json({ count: 1 });
    })
    .post('/jobs/:change', async (c) => {
      return c.json(await changeSeen(database, changeIn(c), seenJobs((await bodyOf(c)).jobs, 'jobs')));
    })
    .post('/queues', async (c) => {
      const { name, paused } = await bodyOf(c);
      return c.json({ count: Number(await client.setPaused(identifier(name, 'name'), boolean(paused, 'paused'))) });
    });
}
