// A sandbox with an allowed network has only its own loopback. One socket listens there, and the worker's proxy
// process holds it.

export const PROXY = { host: '127.0.0.1', port: 3128 };
export const PROXY_URL = `http://${PROXY.host}:${PROXY.port}`;
/** The header in which the proxy says why it has not connected. */
export const REASON_HEADER = 'x-proxy-reason';
