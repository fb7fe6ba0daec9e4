import type { MiddlewareHandler } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/**
 * Without a token, only the name in Host keeps out a page that has pointed its own name at this machine. With one, a
 * proxy in front may pass on any name.
 */
export function guardOrigin(hasToken: boolean): MiddlewareHandler {
  return async (c, next) => {
    const { host = '', origin, 'x-forwarded-host': forwarded } = c.req.header();
    if (!hasToken && !isLoopback(host.replace(/:\d+$/, ''))) {
      return c.json({ error: 'Without a token, the dashboard answers only to localhost' }, 403);
    }
    const own = [host, hasToken && forwarded];
    const isForeign = origin !== undefined && !(URL.canParse(origin) && own.includes(new URL(origin).host));
    // No page can send JSON to another origin without asking first, and nothing here says yes.
    const isPlainPost = c.req.method === 'POST' && !/^application\/json\b/.test(c.req.header('content-type') ?? '');
    if (isForeign || isPlainPost) return c.json({ error: 'The request came from another site, or was not JSON' }, 403);
    return next();
  };
}

export function guardToken(token: string | undefined): MiddlewareHandler {
  return token === undefined ? (_c, next) => next() : bearerAuth({ token });
}
