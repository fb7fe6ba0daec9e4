import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsServer } from '../../support/needs.ts';
import { startPostgres, startStandby } from '../../support/postgres.ts';
import { project } from '../../support/project.ts';
import { connect } from '../schema/next-release.ts';

test(
  'ids jump once at a promotion, also for a connection that tried to add a job before it',
  needsServer,
  async (t) => {
    const primary = await startPostgres();
    const app = project(t, {}, primary.url);
    await app.add('a');
    const standby = await startStandby(primary.url);
    t.after(() => Promise.all([primary.remove(), standby.remove()]));
    const add = async (client) => Number((await client.query(`select ${app.schema}.enqueue('a') as id`)).rows[0].id);

    const early = await connect(app, standby.url);
    for (let i = 0; i < 8; i++) await assert.rejects(add(early), { code: '25006' });
    await early.query('select pg_promote()');
    const late = await connect(app, standby.url);
    const ids = [await add(early), await add(late), await add(early), await add(late)];
    assert.ok(ids[0] > 1e10);
    assert.deepEqual(
      ids,
      [0, 1, 2, 3].map((n) => ids[0] + n),
    );
  },
);
