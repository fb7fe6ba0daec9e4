import type { LookupAddress } from 'node:dns';
import { Agent, type IncomingMessage, type ServerResponse } from 'node:http';
import { isIP, type LookupFunction, type Server, Socket } from 'node:net';
import PQueue from 'p-queue';
import { type PrepareRequestFunctionOpts, Server as ProxyServer, RequestError } from 'proxy-chain';
import { REASON_HEADER } from '../../../child/network/address.ts';
import { type HostRule, normalizeHost } from '../../../job/options/hosts.ts';
import { now } from '../../../util/clock.ts';
import { isAddressAllowed, isHostAllowed } from './rules.ts';

export const MAX_CONNECTIONS = 64;
/** Each lookup takes one of the threads that all sandboxes share. */
const CONCURRENT_LOOKUPS = 2;
/** How long a host's checked addresses are used again, in milliseconds. */
const ADDRESS_LIFETIME = 5000;
const MAX_CACHED = 256;

export interface GatewayHost {
  resolve(name: string): Promise<LookupAddress[]>;
  /** The addresses of this machine and of the database. */
  ownAddresses(): Promise<string[]>;
  onRefused(reason: string): void;
}

/** The HTTP proxy of one sandbox. It accepts on a socket that listens inside that sandbox, so it serves no other. */
export class Gateway {
  readonly #rules: HostRule[];
  readonly #host: GatewayHost;
  readonly #proxy = new ProxyServer({
    authRealm: 'pg-runner',
    prepareRequestFunction: (given) => this.#prepare(given),
  });
  readonly #agent = new Agent({ keepAlive: true, maxTotalSockets: MAX_CONNECTIONS, timeout: ADDRESS_LIFETIME });
  readonly #lookups = new PQueue({ concurrency: CONCURRENT_LOOKUPS });
  readonly #checked = new Map<string, { addresses: Promise<LookupAddress[]>; until: number }>();
  /** The outer ends of its tunnels. */
  readonly #tunnels = new Set<Socket>();
  #requests = 0;

  constructor(listener: Server, rules: HostRule[], host: GatewayHost) {
    const { server } = this.#proxy;
    this.#rules = rules;
    this.#host = host;
    server.maxConnections = MAX_CONNECTIONS;
    server.on('drop', () => this.#tooMany());
    server.on('connect', (_request, socket) => socket.once('pipe', (outer) => this.#track(socket as Socket, outer)));
    server.on('request', (request, response) => this.#count(request, response));
    // It could not accept, as when the machine is out of descriptors. The client sees that.
    server.on('error', () => {});
    server.listen(listener);
  }

  close(): void {
    this.#lookups.clear();
    void this.#proxy.close(true).catch(() => {});
    for (const outer of this.#tunnels) outer.destroy();
    this.#agent.destroy();
  }

  async #prepare({ hostname, port, request }: PrepareRequestFunctionOpts) {
    const host = normalizeHost(hostname);
    if (!host) throw this.#refuse('A connection was refused, because its host is not a name or an address');
    const target = `${host.includes(':') ? `[${host}]` : host}:${port}`;
    if (!isHostAllowed(this.#rules, host, port))
      throw this.#refuse(`The connection to ${target} was refused, because the task's network grant does not list it`);
    if (this.#lookups.size >= MAX_CONNECTIONS) throw this.#tooMany();
    const addresses = await this.#addressesOf(host, port).catch(({ code }) => {
      throw requestError(`The address of ${host} could not be found (${code})`, 502);
    });
    const [first] = addresses;
    if (!first)
      throw this.#refuse(
        `The connection to ${target} was refused, because its address is private, this machine's or the database's`,
      );
    if (request.socket.destroyed) throw requestError('The client has gone', 400);
    if (this.#tunnels.size >= MAX_CONNECTIONS) throw this.#tooMany();
    // The connection goes to the very addresses that were checked, whatever DNS would say by now.
    const lookup: LookupFunction = (_name, { all }, done) =>
      process.nextTick(() => (all ? done(null, addresses) : done(null, first.address, first.family)));
    return { dnsLookup: lookup as never, httpAgent: this.#agent };
  }

  #addressesOf(host: string, port: number): Promise<LookupAddress[]> {
    const name = `${host} ${port}`;
    const cached = this.#checked.get(name);
    if (cached && cached.until > now()) return cached.addresses;
    if (this.#checked.size >= MAX_CACHED) this.#checked.clear();
    const addresses = this.#lookups.add(async () => {
      const found = isIP(host) ? [{ address: host, family: isIP(host) }] : await this.#host.resolve(host);
      const own = await this.#host.ownAddresses();
      return found.filter(({ address }) => isAddressAllowed(this.#rules, address, port, own));
    });
    this.#checked.set(name, { addresses, until: now() + ADDRESS_LIFETIME });
    addresses.catch(() => this.#checked.delete(name));
    return addresses;
  }

  /** proxy-chain only half closes the outer end, which a server could then keep open for ever. */
  #track(inner: Socket, outer: unknown): void {
    if (!(outer instanceof Socket)) return;
    this.#tunnels.add(outer.setNoDelay());
    outer.once('close', () => this.#tunnels.delete(outer));
    inner.once('close', () => (outer.connecting ? outer.destroy() : outer.destroySoon()));
  }

  /** One connection can carry any number of requests that wait for their answers. */
  #count({ socket }: IncomingMessage, response: ServerResponse): void {
    // Node emits no 'close' for a response that is still queued when its connection closes.
    const done = () => {
      response.off('close', done);
      socket.off('close', done);
      this.#requests--;
    };
    response.on('close', done);
    socket.setMaxListeners(0).on('close', done);
    if (++this.#requests <= MAX_CONNECTIONS) return;
    this.#tooMany();
    socket.destroy();
  }

  #tooMany(): RequestError {
    return this.#refuse(`A connection was refused, because a sandbox may have ${MAX_CONNECTIONS} at once`);
  }

  #refuse(reason: string): RequestError {
    this.#host.onRefused(reason);
    return requestError(reason, 403);
  }
}

function requestError(reason: string, status: number): RequestError {
  return new RequestError(reason, status, { [REASON_HEADER]: reason });
}
