// The proxy process. It carries the traffic of all of one worker's sandboxes, so that none of it delays a deadline.
import dns, { type LookupAddress } from 'node:dns';
import type { Server } from 'node:net';
import { networkInterfaces } from 'node:os';
import { now } from '../../../util/clock.ts';
import { Gateway } from './gateway.ts';
import type { FromProxy, ToProxy } from './messages.ts';

/** How many different refusals one job's output gets. */
const MAX_REFUSALS = 20;
/** How long the database's addresses are used before they are looked up again, in milliseconds. */
const DATABASE_LIFETIME = 5000;

const [databaseHost] = process.argv.slice(2);
const sandboxes = new Map<number, { gateway: Gateway; refusals: Set<string> }>();
let database: { addresses: Promise<string[]>; until: number } | undefined;

process.title = 'pg-runner proxy';
// A supervisor may signal every process at once, and running jobs need their network until the worker has drained.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => {});
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
// One sandbox's odd request must not cut off the others. Each check comes before its connection, so none is skipped.
process.on('uncaughtException', (error) => console.error(error));

process.on('message', (message: ToProxy, listener) => {
  const { id } = message;
  if (message.kind === 'forget') return sandboxes.get(id)?.refusals.clear();
  if (message.kind === 'close') {
    sandboxes.get(id)?.gateway.close();
    return void sandboxes.delete(id);
  }
  const refusals = new Set<string>();
  const onRefused = (reason: string) => {
    if (refusals.has(reason) || refusals.size >= MAX_REFUSALS) return;
    refusals.add(reason);
    send({ kind: 'refused', id, reason });
  };
  const gateway = new Gateway(listener as Server, message.rules, { resolve, ownAddresses, onRefused });
  sandboxes.set(id, { gateway, refusals });
  send({ kind: 'serving', id });
});

function send(message: FromProxy): void {
  process.send?.(message);
}

function resolve(name: string): Promise<LookupAddress[]> {
  return dns.promises.lookup(name, { all: true });
}

async function ownAddresses(): Promise<string[]> {
  const interfaces = Object.values(networkInterfaces()).flatMap((each = []) => each.map(({ address }) => address));
  return [...interfaces, ...(await databaseAddresses())];
}

/** Rejects until the database's name has been resolved once, so that nothing is allowed unchecked. */
async function databaseAddresses(): Promise<string[]> {
  if (!databaseHost || databaseHost.startsWith('/')) return [];
  if (database && database.until > now()) return database.addresses;
  const before = database?.addresses;
  const addresses = resolve(databaseHost).then(
    (found) => found.map(({ address }) => address),
    (error) => before ?? Promise.reject(error),
  );
  database = { addresses, until: now() + DATABASE_LIFETIME };
  return addresses;
}
