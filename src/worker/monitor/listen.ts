import { once } from 'node:events';
import type { Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { createAdaptorServer } from '@hono/node-server';
import type { Hono } from 'hono';
import { messageOf, UsageError } from '../../job/errors/classes.ts';

export interface Listening {
  url: string;
  close(): Promise<void>;
}

export async function listen(what: string, app: Pick<Hono, 'fetch'>, host: string, port: number): Promise<Listening> {
  // The process may be an application's, whose own Request and Response must stay as they are.
  const server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false }) as Server;
  await once(server.listen(port, host), 'listening').catch((error) => {
    throw new UsageError(`Cannot serve ${what}: ${messageOf(error)}. Choose another port`);
  });
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
