// Every request to the server, and what each answer tells about the server.
import type { Decoded } from '../../job/json/encode.ts';
import { type Params, queryOf } from './route.tsx';

export const TOKEN = 'pg-runner token';
/** In milliseconds. A change may have to wait for locks. */
const DEADLINES = { read: 10_000, change: 60_000 };

export const server = {
  needsToken: false,
  isReadOnly: true,
  /** How far the database's clock is ahead of this browser's, in milliseconds. */
  clockOffset: 0,
};

export function serverNow(): number {
  return Date.now() + server.clockOffset;
}

/** The answer of the function that the server calls for a route. */
export type Answer<Read extends (...args: never[]) => unknown> = Decoded<Awaited<ReturnType<Read>>>;

/** An error that the server has answered with has its `status`. */
export async function request<T>(route: string, params: Params = {}, body?: object): Promise<T> {
  const token = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
  const signal = AbortSignal.timeout(body ? DEADLINES.change : DEADLINES.read);
  const cutOff = (): never => {
    const what = signal.aborted ? 'The dashboard or its database does not answer.' : 'The dashboard cannot be reached.';
    throw new Error(body ? `${what} The change may not have been made.` : what);
  };
  const response = await fetch(queryOf({ path: `/api/${route}`, ...params }), {
    headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
    redirect: 'manual',
    signal,
    ...(body && { method: 'POST', body: JSON.stringify(body) }),
  }).catch(cutOff);
  const { headers, status } = response;
  if (headers.get('www-authenticate')?.startsWith('Bearer')) server.needsToken = true;
  if (headers.has('x-now')) server.clockOffset = Number(headers.get('x-now')) - Date.now();
  if (headers.has('x-read-only')) server.isReadOnly = headers.get('x-read-only') === 'true';
  const text = await response.text().catch(cutOff);
  if (response.type === 'opaqueredirect') throw new Error('You seem to be signed out. Reload the page.');
  const isJson = headers.get('content-type')?.includes('json');
  if (response.ok && isJson) return JSON.parse(text);
  throw Object.assign(new Error((isJson && JSON.parse(text).error) || `The dashboard answered ${status}.`), { status });
}

/** The printed link has the token after "#". It is stored for other tabs too, and taken out of the address. */
export function takeTokenFromLink(): void {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  localStorage.setItem(TOKEN, token);
  sessionStorage.removeItem(TOKEN);
  server.needsToken = false;
  history.replaceState(history.state, '', location.pathname + location.search);
}
