// Runs first in each Node of a sandbox with an allowed network, and leads `fetch`, `node:http` and `node:https` through
// the proxy. This is a convenience and not a wall: code that goes round it finds no network at all.
import http from 'node:http';
import https from 'node:https';
import { connect, isIP, type Socket } from 'node:net';
import tls from 'node:tls';
import { PROXY, REASON_HEADER } from './address.ts';

type Done = (error: Error | null, socket?: Socket) => void;
type CreateConnection = (options: http.ClientRequestArgs & { socket?: Socket }, done?: Done) => Socket | undefined;

/** Where Node's `fetch` and the undici package both keep their dispatcher. */
const DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const OWN_HOSTS = process.env.no_proxy?.split(',') ?? [];

function isDirect(host: string, port: number): boolean {
  return OWN_HOSTS.includes(host) || (host === PROXY.host && port === PROXY.port);
}

function tunnel(host: string, port: number, done: Done): void {
  const path = `${host.includes(':') ? `[${host}]` : host}:${port}`;
  const createConnection = () => connect({ ...PROXY, noDelay: true });
  http
    .request({ method: 'CONNECT', path, headers: { host: path }, createConnection })
    .on('connect', ({ statusCode, headers }, socket, head) => {
      if (statusCode === 200) {
        if (head.length > 0) socket.unshift(head);
        return done(null, socket);
      }
      socket.destroy();
      const message = String(headers[REASON_HEADER] ?? `The proxy did not connect to ${path}`);
      done(Object.assign(new Error(message), { code: statusCode === 403 ? 'EACCES' : 'ENOTFOUND' }));
    })
    .on('error', (cause) =>
      done(Object.assign(new Error(`Could not connect to ${path}`, { cause }), { code: 'ECONNREFUSED' })),
    )
    .end();
}

// Node 24 drops a request's new socket if the server's hello is already waiting on it. So a tunnel is presented to TLS as
// a socket that has yet to connect, as it would be without a proxy. This also covers libraries that make their own.
const { connect: connectTls } = tls;
tls.connect = (...args: unknown[]) => {
  const { socket } = Object(args[0]) as { socket?: Socket };
  if (socket?.remotePort === PROXY.port && socket.remoteAddress === PROXY.host) {
    Object.assign(socket, { connecting: true });
    setImmediate(() => {
      Object.assign(socket, { connecting: false });
      if (!socket.destroyed) socket.emit('connect');
    });
  }
  return Reflect.apply(connectTls, tls, args);
};

// On the prototypes, since many libraries bring an agent of their own.
for (const { Agent } of [http, https]) {
  const agent = Agent.prototype as unknown as { createConnection: CreateConnection };
  const { createConnection } = agent;
  agent.createConnection = function (options, done) {
    const [host, port] = [options.host ?? 'localhost', Number(options.port)];
    if (!done || options.socketPath || options.socket || isDirect(host, port))
      return createConnection.call(this, options, done);
    tunnel(host, port, (error, socket) => {
      if (!socket || Agent === http.Agent) return done(error, socket);
      try {
        done(null, createConnection.call(this, { ...options, socket }));
      } catch (thrown) {
        socket.destroy();
        done(thrown as Error);
      }
    });
    return undefined;
  };
}

/** A connector, as undici calls it. */
function connectForFetch(
  { hostname, port: given, protocol }: Record<'hostname' | 'port' | 'protocol', string>,
  done: Done,
) {
  const isSecure = protocol === 'https:';
  const [host, port] = [hostname.replace(/^\[(.*)\]$/, '$1'), Number(given) || (isSecure ? 443 : 80)];
  const onConnected: Done = (error, socket) => {
    if (error || !isSecure) return done(error, socket);
    const servername = isIP(host) ? undefined : host;
    whenReady(tls.connect({ socket, host, servername, ALPNProtocols: ['http/1.1'] }), 'secureConnect', done);
  };
  if (isDirect(host, port)) whenReady(connect({ host, port, noDelay: true }), 'connect', onConnected);
  else tunnel(host, port, onConnected);
}

function whenReady(socket: Socket, event: string, done: Done): void {
  socket.once('error', done).once(event, () => done(null, socket.off('error', done)));
}

// Node does not export its undici, and loading that takes as long as starting Node. So this waits for the first `fetch`,
// and takes the class from the dispatcher that undici installs as it loads.
const { fetch } = globalThis;
let isRouted = false;
globalThis.fetch = (...args) => {
  if (!isRouted) {
    isRouted = true;
    void Response;
    const { constructor: Agent } = Reflect.get(globalThis, DISPATCHER);
    // A dispatcher of another kind was chosen by the task.
    if (Agent.name === 'Agent') Reflect.set(globalThis, DISPATCHER, new Agent({ connect: connectForFetch }));
  }
  return fetch(...args);
};
