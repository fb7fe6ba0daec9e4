// The page and its API, for `runner dashboard` and for an application alike.
import { Hono, type MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { secureHeaders } from 'hono/secure-headers';
import { Client } from '../client/client.ts';
import { DatabaseError, JobNotFoundError, JobStateError, messageOf, UsageError } from '../job/errors/classes.ts';
import type { Target } from '../store/target/target.ts';
import { type ApiEnv, api } from './api.ts';
import { guardOrigin } from './guard.ts';
import { PAGE_FILES } from './page-files.js';

const ASSETS = [
  ['/', 'index.html', 'text/html'],
  ['/app.js', 'app.js', 'text/javascript'],
  ['/app.css', 'app.css', 'text/css'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml'],
] as const;

const STATUSES = [
  [JobNotFoundError, 404],
  [JobStateError, 409],
  [UsageError, 400],
  [SyntaxError, 400],
  [DatabaseError, 503],
] as const;

const POLICY = { defaultSrc: ["'self'"], frameAncestors: ["'none'"], baseUri: ["'none'"], formAction: ["'none'"] };
/** In milliseconds. The page gives up on a request long before the usual limit, and asks again. */
const QUERY_TIMEOUT = 30_000;

export function dashboardClient(target: Target): Client {
  return new Client(target, QUERY_TIMEOUT);
}

export interface Access {
  /** Whether it is served under a path that only the application knows. */
  isMounted: boolean;
  /** Each may refuse a request for data. */
  guards: MiddlewareHandler[];
}

/**
 * The page asks for everything at its own address, and names the route in the parameter `path`. So it works wherever it
 * is mounted, with or without a last slash, and the application needs only one route for it.
 */
export function dashboardApp(client: Client, { isMounted, guards }: Access): Hono<ApiEnv> {
  const getPath = (request: Request) => {
    const { searchParams, pathname } = new URL(request.url);
    return searchParams.get('path') ?? (isMounted ? '/' : pathname);
  };
  const app = new Hono<ApiEnv>({ getPath })
    .use(secureHeaders({ contentSecurityPolicy: POLICY, strictTransportSecurity: false }))
    .use('/api/*', guardOrigin, ...guards, bodyLimit({ maxSize: 65_536 }))
    .route('/api', api(client))
    .onError((error, c) => {
      if (error instanceof HTTPException) return error.getResponse();
      return c.json({ error: messageOf(error) }, STATUSES.find(([kind]) => error instanceof kind)?.[1] ?? 500);
    });
  for (const [path, file, type] of ASSETS) {
    const headers = { 'content-type': `${type}; charset=utf-8`, 'cache-control': 'private, no-cache' };
    app.get(path, (c) => c.body(PAGE_FILES[file], 200, headers));
  }
  return app;
}
