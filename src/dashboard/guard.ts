import type { MiddlewareHandler } from 'hono';

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/** A second defence against DNS rebinding, beside the token, where no proxy is expected. */
export const guardHost: MiddlewareHandler = async (c, next) => {
  if (isLoopback(new URL(c.req.url).hostname)) return next();
  return c.json({ error: 'Unless it is given a token, the dashboard answers only to localhost' }, 403);
};

/** Rejects requests that another site has made, which would carry the user's cookies. */
export const guardOrigin: MiddlewareHandler = async (c, next) => {
  const { host, origin, 'x-forwarded-host': forwarded = '', 'sec-fetch-site': site } = c.req.header();
  const own = [host ?? new URL(c.req.url).host, forwarded.split(',')[0]];
  // Browsers send Sec-Fetch-Site only over HTTPS and to localhost. Where they do, it holds whatever a proxy does to Host.
  const isForeign = site
    ? !['same-origin', 'none'].includes(site)
    : origin !== undefined && !(URL.canParse(origin) && own.includes(new URL(origin).host || 'no host'));
  // A form cannot send JSON, and a script of another site needs a CORS preflight for it.
  const isPlainPost = c.req.method === 'POST' && !/^application\/json\b/.test(c.req.header('content-type') ?? '');
  if (isForeign || isPlainPost) return c.json({ error: 'The request came from another site, or was not JSON' }, 403);
  return next();
};
