// A primary and its standby behind one address, as a managed database has them.
import pg from 'pg';
import { type PostgresServer, startPostgres, startStandby } from './postgres.ts';
import type { Ending } from './project.ts';
import { proxy } from './proxy.ts';
import { until } from './until.ts';

/** Runs one statement on a connection of its own. */
export async function queryOnce(url: string, text: string) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

function disconnect(address: Awaited<ReturnType<typeof proxy>>): void {
  address.refusing = true;
  address.cutAll();
}

/**
 * A server at a `url` that outlasts its failovers. `lag()` fixes what the standby has, and `promote()` puts the standby
 * in the primary's place, so that whatever was committed between the two is lost. The pair can be repeated.
 */
export async function replicatedPostgres(t: Ending, settings: string[] = []) {
  let primary = await startPostgres(settings);
  let standby: PostgresServer | undefined;
  t.after(() => Promise.all([primary.remove(), standby?.remove()]));
  const replication = await proxy(t, primary.url);
  const addresses: (typeof replication)[] = [];

  async function newAddress() {
    const address = await proxy(t, primary.url);
    addresses.push(address);
    return address;
  }

  async function follow(): Promise<void> {
    if (standby) return;
    Object.assign(replication, { target: primary.url, refusing: false });
    standby = await startStandby(replication.url, settings);
  }

  return {
    url: (await newAddress()).url,
    /** A further proxy that follows the primary, for a client whose connections are to be cut on their own. */
    newAddress,
    /** The server that `url` leads to now. */
    primary: () => primary,
    /** Starts the standby ahead of `lag()`, which then takes milliseconds and not a second. */
    follow,

    /** The standby gets everything that has been committed so far, and nothing after this returns. */
    async lag(): Promise<void> {
      await follow();
      // A commit flushes the log before it, which holds whatever was committed with synchronous_commit off.
      await queryOnce(primary.url, "select pg_logical_emit_message(true, 'flush', '')");
      const [{ lsn }] = await queryOnce(primary.url, 'select pg_current_wal_flush_lsn() as lsn');
      const hasReplayed = `select where pg_last_wal_replay_lsn() >= '${lsn}'`;
      await until('the standby has caught up', async () => (await queryOnce(standby.url, hasReplayed)).length);
      disconnect(replication);
    },

    /** `meanwhile` runs while no client can reach either server, and is given a URL of each. */
    async promote(meanwhile?: (urls: { old: string; promoted: string }) => unknown): Promise<void> {
      const old = primary;
      for (const address of addresses) disconnect(address);
      // A statement that was under way could still commit, after `meanwhile` has looked.
      const endClients = `select pg_terminate_backend(pid) from pg_stat_activity
        where backend_type = 'client backend' and pid <> pg_backend_pid()`;
      await until('the old primary has no clients', async () => (await queryOnce(old.url, endClients)).length === 0);
      await standby.promote();
      await meanwhile?.({ old: old.url, promoted: standby.url });
      [primary, standby] = [standby, undefined];
      await old.remove();
      for (const address of addresses) Object.assign(address, { target: primary.url, refusing: false });
    },
  };
}
