import { type Context, Hono } from 'hono';
import { CANCELLING, changeAll, PURGING, retrying } from '../client/bulk.ts';
import type { Client } from '../client/client.ts';
import { boolean, checkOptions, identifier, integer, jobId, oneOf } from '../job/options/check.ts';
import { browseJobs, browseSteps, groupDeadLetters } from '../store/reports/browse.ts';
import { FILTER_CHECKS } from '../store/reports/filter.ts';
import { CountCache } from '../store/reports/job-counts.ts';
import { jobView, overview, RANGES } from './views.ts';

/** How many dead letters are grouped at a time: few at first, so that the page has something to show. */
const GROUPED = { first: 200, later: 10_000 };

const CHANGES = { retry: retrying({}, false), rerun: retrying({}, true), cancel: CANCELLING, purge: PURGING };

export function api(client: Client): Hono {
  const { database } = client;
  const countCache = new CountCache(database);
  const idIn = (c: Context) => jobId(c.req.param('id'), 'The id');
  const filterIn = (given: unknown) => checkOptions(given, FILTER_CHECKS);
  return new Hono()
    .get('/overview', async (c) => {
      const range = oneOf(Object.keys(RANGES) as (keyof typeof RANGES)[])(c.req.query('range') ?? '5m', 'range');
      return c.json(await overview(database, countCache, range));
    })
    .get('/jobs', async (c) => c.json(await browseJobs(database, filterIn({ ...c.req.query() }))))
    .get('/jobs/:id', async (c) => c.json(await jobView(client, idIn(c))))
    .get('/jobs/:id/steps', async (c) => {
      return c.json(
        await browseSteps(database, idIn(c), integer(0, 2 ** 30)(Number(c.req.query('from') ?? 0), 'from')),
      );
    })
    .get('/dead', async (c) => {
      const filter = filterIn({ ...c.req.query() });
      return c.json(await groupDeadLetters(database, filter, filter.before ? GROUPED.later : GROUPED.first));
    })
    .post('/jobs/:id/:change', async (c) => {
      await client.changeOne(
        CHANGES[oneOf(['retry', 'rerun', 'cancel', 'purge'])(c.req.param('change'), 'The change')],
        idIn(c),
      );
      return c.json({ count: 1 });
    })
    .post('/dead/:change', async (c) => {
      const change = CHANGES[oneOf(['retry', 'purge'])(c.req.param('change'), 'The change')];
      const { task, group, finishedBy } = filterIn(await c.req.json());
      const filter = {
        task: identifier(task, 'task'),
        group: identifier(group, 'group'),
        finishedBy,
        status: 'dead' as const,
      };
      return c.json({ count: await changeAll(database, change, filter).finally(() => countCache.invalidate()) });
    })
    .post('/queues', async (c) => {
      const { name, paused } = Object(await c.req.json());
      return c.json({ count: Number(await client.setPaused(identifier(name, 'name'), boolean(paused, 'paused'))) });
    });
}
