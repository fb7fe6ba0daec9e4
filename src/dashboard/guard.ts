import type { MiddlewareHandler } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/**
 * Rejects requests from other sites. Without a token, the Host header must be a loopback name, which is the only
 * defence against DNS rebinding. With a token any Host is allowed, since a proxy may be in front.
 */
export function guardOrigin(hasToken: boolean): MiddlewareHandler {
  return async (c, next) => {
    const { host = '', origin, 'x-forwarded-host': forwarded } = c.req.header();
    if (!hasToken && !isLoopback(host.replace(/:\d+$/, ''))) {
      return c.json({ error: 'Without a token, the dashboard answers only to localhost' }, 403);
    }
    const own = [host, hasToken && forwarded];
    const isForeign = origin !== undefined && !(URL.canParse(origin) && own.includes(new URL(origin).host));
    // A cross-origin JSON request needs a CORS preflight, which this server never approves. So requiring JSON prevents
    // CSRF.
    const isPlainPost = c.req.method === 'POST' && !/^application\/json\b/.test(c.req.header('content-type') ?? '');
    if (isForeign || isPlainPost) return c.json({ error: 'The request came from another site, or was not JSON' }, 403);
    return next();
  };
}

export function guardToken(token: string | undefined): MiddlewareHandler {
  return token === undefined ? (_c, next) => next() : bearerAuth({ token });
}
