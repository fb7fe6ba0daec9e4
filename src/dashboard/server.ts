import { randomBytes } from 'node:crypto';
import { bearerAuth } from 'hono/bearer-auth';
import type { Target } from '../store/target/target.ts';
import { type Listening, listen } from '../worker/monitor/listen.ts';
import { dashboardApp, dashboardClient } from './app.ts';
import { guardHost, isLoopback } from './guard.ts';

export interface ServerOptions {
  host?: string;
  port: number;
  token?: string;
  readOnly?: boolean;
}

/** Given no token it makes one, and the `url` signs in with it. A browser sends that part of a URL to no server. */
export async function serveDashboard(target: Target, options: ServerOptions): Promise<Listening> {
  const { host = '127.0.0.1', port, token = randomBytes(16).toString('hex'), readOnly = false } = options;
  const isOwnToken = options.token === undefined;
  const client = dashboardClient(target);
  const guards = [...(isOwnToken && isLoopback(host) ? [guardHost] : []), bearerAuth({ token })];
  const app = dashboardApp(client, { isMounted: false, guards });
  const { url, close } = await listen(
    'the dashboard',
    { fetch: (request) => app.fetch(request, { readOnly }) },
    host,
    port,
  );
  return { url: isOwnToken ? `${url}/#token=${token}` : url, close: () => close().then(() => client.close()) };
}
