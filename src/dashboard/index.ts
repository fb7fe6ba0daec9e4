// `pg-runner/dashboard`: the dashboard as a handler in an application's own server.
import '../installed/bundled-require.ts';
import { boolean, callable, checkOptions, refuse } from '../job/options/check.ts';
import { CONNECTION_CHECKS, type ConnectionOptions, resolveTarget } from '../store/target/target.ts';
import { dashboardApp, dashboardClient } from './app.ts';
import { respond } from './frameworks.ts';

/** `Incoming` is the framework's own request: Express's or Fastify's, Hono's context, or a `Request`. */
export interface MountOptions<Incoming = unknown> extends ConnectionOptions {
  /** Asked for every request. Only `true` lets it in. A `Response`, such as a redirect to sign in, is sent as it is. */
  authorize(request: Incoming): boolean | Response | Promise<boolean | Response>;
  /** Refuse every change, for all users or for some. Default `false`. */
  readOnly?: boolean | ((request: Incoming) => boolean | Promise<boolean>);
}

/** Hono and Next.js send what a handler gives. For the others, it sends the response itself. */
type Sent<Incoming> = Incoming extends Request | { req: { raw: Request } } ? Response : undefined;

export interface DashboardHandler<Incoming = unknown> {
  <Given extends Incoming>(request: Given, ...rest: unknown[]): Promise<Sent<Given>>;
  /** Disconnects from the database. A pool that you gave is left open. */
  close(): Promise<void>;
}

const CHECKS = {
  ...CONNECTION_CHECKS,
  authorize: callable('a function that says whether a request may see the dashboard'),
  readOnly: (value: unknown, name: string) => (typeof value === 'function' ? value : boolean(value, name)),
};

/** Gives a handler for Express, Fastify, Hono, Next.js or `node:http`, to mount under any path. */
export function dashboard<Incoming = unknown>(options: MountOptions<Incoming>): DashboardHandler<Incoming> {
  const { authorize: given, readOnly: _readOnly, ...connection } = checkOptions(options ?? {}, CHECKS);
  CHECKS.authorize(given, 'authorize');
  const { authorize, readOnly = false } = options;
  // Opened on first use, because `next build` loads every route, often where there is no database.
  let opened: ReturnType<typeof open> | undefined;

  const answer = async (request: Request, incoming: Incoming): Promise<Response> => {
    const verdict: unknown = await authorize(incoming);
    if (isResponse(verdict)) return verdict;
    if (!verdict) return Response.json({ error: 'You are not signed in, or may not see this' }, { status: 403 });
    // The error does not quote the value, which may be a session.
    if (verdict !== true) refuse('What authorize gives', 'true, false or a Response', typeof verdict);
    const isReadOnly = typeof readOnly === 'function' ? await readOnly(incoming) : readOnly;
    opened ??= open(connection);
    return opened.app.fetch(request, { readOnly: boolean(isReadOnly, 'What readOnly gives') });
  };
  const handler = (incoming: Incoming, outgoing?: unknown) =>
    respond(incoming, outgoing, (request) => answer(request, incoming).catch(reportFailure));
  return Object.assign(handler, { close: async () => opened?.client.close() }) as DashboardHandler<Incoming>;
}

function open(connection: ConnectionOptions) {
  const client = dashboardClient(resolveTarget(connection));
  return { client, app: dashboardApp(client, { isMounted: true, guards: [] }) };
}

/** Not `instanceof`, since some servers replace the global class. */
function isResponse(value: unknown): value is Response {
  return typeof Object(value).arrayBuffer === 'function' && typeof Object(value).status === 'number';
}

/** Express 4 and `node:http` would let a rejection end the process. The visitor may be anyone, so is not told why. */
function reportFailure(error: unknown): Response {
  console.error('pg-runner/dashboard:', error);
  return Response.json({ error: "The request has failed. The server's log says why" }, { status: 500 });
}
