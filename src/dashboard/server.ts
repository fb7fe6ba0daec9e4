import { readFileSync } from 'node:fs';
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { secureHeaders } from 'hono/secure-headers';
import { Client } from '../client/client.ts';
import { DatabaseError, JobNotFoundError, JobStateError, messageOf, UsageError } from '../job/errors/classes.ts';
import type { Target } from '../store/target/target.ts';
import { type Listening, listen } from '../worker/monitor/listen.ts';
import { api } from './api.ts';
import { guardOrigin, guardToken, isLoopback } from './guard.ts';

const ASSETS = {
  '/': ['index.html', 'text/html'],
  '/app.js': ['app.js', 'text/javascript'],
  '/app.css': ['app.css', 'text/css'],
  '/icon.svg': ['icon.svg', 'image/svg+xml'],
};

const STATUSES = [
  [JobNotFoundError, 404],
  [JobStateError, 409],
  [UsageError, 400],
  [SyntaxError, 400],
  [DatabaseError, 503],
] as const;

const POLICY = { defaultSrc: ["'self'"], frameAncestors: ["'none'"], baseUri: ["'none'"], formAction: ["'none'"] };

export interface Address {
  host?: string;
  port: number;
  token?: string;
}

export async function serveDashboard(target: Target, { host = '127.0.0.1', port, token }: Address): Promise<Listening> {
  if (token === undefined && !isLoopback(host)) {
    throw new UsageError(
      `On ${host} anyone could read and change your jobs. Set RUNNER_DASHBOARD_TOKEN, or use 127.0.0.1`,
    );
  }
  const client = new Client(target);
  const app = new Hono()
    .use(
      secureHeaders({ contentSecurityPolicy: POLICY, strictTransportSecurity: false }),
      guardOrigin(token !== undefined),
    )
    .use('/api/*', guardToken(token), bodyLimit({ maxSize: 65_536 }), async (c, next) => {
      c.header('cache-control', 'no-store');
      await next();
    })
    .route('/api', api(client))
    .onError((error, c) => {
      if (error instanceof HTTPException) return error.getResponse();
      return c.json({ error: messageOf(error) }, STATUSES.find(([kind]) => error instanceof kind)?.[1] ?? 500);
    });
  for (const [path, [file, type]] of Object.entries(ASSETS)) {
    const content = readFileSync(new URL(`page/${file}`, import.meta.url), 'utf8');
    app.get(path, (c) =>
      c.body(content, 200, { 'content-type': `${type}; charset=utf-8`, 'cache-control': 'no-cache' }),
    );
  }
  const { url, close } = await listen('the dashboard', app, host, port);
  return { url, close: () => close().then(() => client.close()) };
}
