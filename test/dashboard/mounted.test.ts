// Next.js is in test/e2e/monorepo.test.ts.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { getRequestListener } from '@hono/node-server';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import { dashboard } from 'pg-runner/dashboard';
import { project } from '../support/project.ts';
import { needsBrowser, newTab } from './browser.ts';

/** It looks like one of the dashboard's own routes. */
const PATH = '/admin/api/jobs';

/** Each mounts a handler that `make` gives, whose argument reads the cookie from that framework's request. */
const FRAMEWORKS = {
  Express: (make) =>
    express().use(
      PATH,
      make((request) => request.get('cookie')),
    ),
  'Express with a body parser': (make) =>
    express()
      .use(express.json())
      .use(
        PATH,
        make((request) => request.get('cookie')),
      ),
  Fastify: async (make) =>
    (
      await fastify()
        .all(
          PATH,
          make((request) => request.headers.cookie),
        )
        .ready()
    ).routing,
  Hono: (make) =>
    listenerOf(
      new Hono().all(
        PATH,
        make((c) => c.req.header('cookie')),
      ),
    ),
  "Hono's mount": (make) =>
    listenerOf(
      new Hono().mount(
        PATH,
        make((request) => request.headers.get('cookie')),
      ),
    ),
  'node:http': (make) => make((request) => request.headers.cookie),
};

const listenerOf = (app) => getRequestListener(app.fetch, { overrideGlobalObjects: false });

async function serve(app, mount, options = {}): Promise<string> {
  const make = (cookieOf) => {
    const handler = dashboard({
      databaseUrl: app.databaseUrl,
      schema: app.schema,
      authorize: async (request) => /^role=(admin|support)$/.test(cookieOf(request)),
      readOnly: (request) => cookieOf(request) !== 'role=admin',
      ...options,
    });
    app.onEnd(() => handler.close());
    return handler;
  };
  const server = createServer(await mount(make));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  app.onEnd(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as { port: number }).port}${PATH}`;
}

for (const [name, mount] of Object.entries(FRAMEWORKS)) {
  test(`under ${name}, authorize and readOnly decide, and other sites are refused`, async (t) => {
    const app = project(t);
    const id = await app.add('a');
    const url = await serve(app, mount);
    const get = (role, query = '') => fetch(url + query, { headers: { cookie: `role=${role}` } });
    const cancel = (role, headers = {}) =>
      fetch(`${url}?path=/api/jobs/cancel`, {
        method: 'POST',
        headers: { cookie: `role=${role}`, 'content-type': 'application/json', ...headers },
        body: JSON.stringify({ jobs: [`${id}.1`] }),
      });
    assert.match(await (await get('support')).text(), /^<!doctype html>/);
    assert.equal((await (await get('support', '?path=/api/jobs')).json()).items[0].id, id);
    for (const refused of [
      get('guest'),
      get('guest', '?path=/api/jobs'),
      cancel('guest'),
      cancel('support'),
      cancel('admin', { origin: 'http://other.example' }),
      cancel('admin', { 'sec-fetch-site': 'cross-site' }),
      cancel('admin', { 'content-type': 'text/plain' }),
    ])
      assert.equal((await refused).status, 403);
    assert.equal((await app.queue.get(id)).status, 'pending');
    assert.equal((await (await cancel('admin', { origin: new URL(url).origin })).json()).count, 1);
  });
}

test('authorize is required, may redirect, and lets nobody in by throwing or by a truthy value', async (t) => {
  assert.throws(() => dashboard({}), /authorize must be a function/);
  assert.throws(() => dashboard({ authorize: () => true, readonly: true }), /The nearest is "readOnly"/);
  const app = project(t);
  const logged = t.mock.method(console, 'error', () => {});
  const statusWith = async (authorize) =>
    (await fetch(await serve(app, FRAMEWORKS.Express, { authorize }), { redirect: 'manual' })).status;
  assert.equal(await statusWith(() => Response.redirect('http://127.0.0.1/login')), 302);
  assert.equal(await statusWith(() => Promise.reject(new Error('no session store'))), 500);
  assert.equal(await statusWith(() => ({ isAdmin: false })), 500);
  assert.match(
    logged.mock.calls.map((call) => call.arguments[1]).join(),
    /no session store.*true, false or a Response/,
  );
});

test('the mounted page works by a cookie, and a read-only user sees no buttons', needsBrowser, async (t) => {
  const app = project(t);
  const id = await app.add('a');
  const url = await serve(app, FRAMEWORKS['Express with a body parser']);
  const { page, sees, button, press } = await newTab(t, app);
  const signIn = (value) => page.context().addCookies([{ name: 'role', value, url: new URL(url).origin }]);
  await signIn('support');
  await page.goto(`${url}?view=jobs`);
  await page.getByRole('link', { name: `a #${id}` }).click();
  await sees('It has not run yet');
  await sees('live, read-only');
  assert.equal(await button('Cancel').count(), 0);
  await signIn('admin');
  await press('Cancel');
  assert.equal((await app.finished(id)).status, 'cancelled');
  await signIn('nobody');
  await sees('You are not signed in', page.getByRole('alert'));
});
