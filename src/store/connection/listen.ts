import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { orElse } from '../../util/or-else.ts';
import { type Notice, toNotice } from '../queries/workers/notices.ts';
import type { Database } from './database.ts';
import { queryValue, type Session, sessionOn } from './session.ts';

/** On a busy pooler, one round could get the same backend by chance. */
const PROBE_ROUNDS = 8;

export interface NoticeListener {
  /** Called once the connection listens. Whatever was announced before then has been missed. */
  onListening(): void;
  onNotice(notice: Notice): void;
}

/**
 * Listens until `signal` aborts. Rejects when the connection breaks, or fails to answer
 * within `timeout`: a connection that only listens would never notice that it has been cut off.
 * Behind a pooler that would deliver nothing, it only waits for `signal`.
 */
export async function listenToNotices(
  database: Database,
  listener: NoticeListener,
  timeout: number,
  signal: AbortSignal,
): Promise<void> {
  const client = await database.connect();
  const session = sessionOn(client, database.schema, { timeout: timeout });
  const over = new AbortController();
  const stop = () => over.abort();
  signal.addEventListener('abort', stop);
  client.on('error', stop);
  client.on('notification', ({ payload = '' }) => {
    const notice = orElse(() => toNotice(JSON.parse(payload)), undefined);
    if (notice) listener.onNotice(notice);
  });
  try {
    if (!(await keepsItsBackend(session, (client as { processID?: number }).processID, database))) {
      await client.end();
      if (!signal.aborted) await once(signal, 'abort');
      return;
    }
    await session.query(`listen "${database.schema}"`);
    listener.onListening();
    while (!signal.aborted) {
      await sleep(timeout, undefined, { signal: over.signal }).catch(() => {});
      if (!signal.aborted) await session.query('select 1');
    }
  } finally {
    signal.removeEventListener('abort', stop);
    client.connection.stream.destroy();
  }
}

/**
 * A pooler in transaction mode lends a backend for one statement. A `listen` would stay on it, and its notifications go
 * to whoever has it next, or fill the pooler's log. One in session mode, like a plain proxy, works well. The handshake
 * does not tell the two apart, so this looks at which backends answer it and `others`.
 */
async function keepsItsBackend(session: Session, greetedAs: number | undefined, others: Session): Promise<boolean> {
  // The embedded database has one backend, and passes notifications on by itself.
  const [[pid, isEmbedded] = []] = await session.query("select pg_backend_pid(), version() ~* 'emscripten|wasm'");
  if (pid === String(greetedAs) || isEmbedded === 't') return true;
  const backendOf = (asked: Session) => queryValue(asked, 'select pg_backend_pid()');
  for (let round = 0; round < PROBE_ROUNDS; round++) {
    // A pooler may lend the backend that was last used, or each in turn. Asking twice in a row shows the second kind.
    if ((await backendOf(session)) !== pid || (await backendOf(session)) !== pid) return false;
    if ((await backendOf(others)) === pid) return false;
  }
  return true;
}
