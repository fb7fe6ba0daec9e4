import { Database } from '../../store/connection/database.ts';
import { isBusy } from '../../store/connection/error-kinds.ts';
import type { Session } from '../../store/connection/session.ts';
import type { Target } from '../../store/target/target.ts';
import type { FailureLog } from '../loops/failure-log.ts';
import { pause } from '../loops/repeat.ts';
import type { WorkerSettings } from '../options.ts';

const MOST_MAIN_CONNECTIONS = 8;
const SLOTS_PER_CONNECTION = 4;

// In milliseconds.
const SHORTEST_QUERY_TIMEOUT = 5000;
const SHORTEST_CONNECT_TIMEOUT = 1000;
const CLOSE_TIMEOUT = 2000;
const RETRY_DELAY = 500;

/**
 * A worker's connections, but for the one that listens. None comes from a pool that the worker was given, since the
 * application could hold all of those.
 */
export class Connections {
  readonly isEmbedded: boolean;
  /** The host that pg connects to. The embedded database has none. */
  readonly host: string | undefined;
  readonly main: Database;
  /** Apart from the rest, so that after an outage a heartbeat waits on only one dead connection, for half a lease. */
  readonly heartbeat: Database;
  /** For the statements that running jobs make through `ctx`. */
  readonly steps: Session;
  #onLost = () => {};

  constructor(given: Target, { lease, concurrency, metrics }: WorkerSettings) {
    this.isEmbedded = given.kind === 'embedded';
    const size = mainConnections(concurrency);
    const target = given.kind === 'server' ? { ...given, borrowed: undefined } : given;
    this.main = new Database(target, {
      // A scrape counts jobs, which can be slow, and claims must not wait for it.
      connections: metrics === undefined ? size : size + 1,
      onConnectionLost: () => this.#onLost(),
      queryTimeout: Math.max(lease, SHORTEST_QUERY_TIMEOUT),
    });
    this.heartbeat = new Database(target, {
      connections: 1,
      onConnectionLost: () => this.#onLost(),
      queryTimeout: lease / 2,
      connectTimeout: Math.max(lease / 2, SHORTEST_CONNECT_TIMEOUT),
    });
    this.host = this.isEmbedded ? undefined : this.main.host;
    this.steps = this.main.limitedTo(Math.max(size - 1, 1));
  }

  /** Sets what to call whenever a connection breaks or goes silent. */
  onLost(listener: () => void): void {
    this.#onLost = listener;
  }

  /** Waits out a server that is there but busy. Any other failure to connect is the caller's to report. */
  async ready(failures: FailureLog, signal: AbortSignal): Promise<void> {
    for (;;) {
      try {
        await this.main.ready();
        return failures.succeeded();
      } catch (error) {
        if (!isBusy(error) || signal.aborted) throw error;
        failures.failed(error);
        await pause(RETRY_DELAY, signal);
      }
    }
  }

  /** Closes them once `finish` is done. A silent database gets only a moment: whatever is in flight then fails. */
  async close(finish: () => Promise<unknown> = async () => {}): Promise<void> {
    const all = [this.main, this.heartbeat];
    const timer = setTimeout(() => {
      for (const database of all) database.cut();
    }, CLOSE_TIMEOUT);
    await finish();
    await Promise.all(all.map((database) => database.close()));
    clearTimeout(timer);
  }
}

/** Workers with one slot come in large fleets, and seldom have two statements to run at once. */
function mainConnections(concurrency: number): number {
  return concurrency === 1 ? 1 : Math.min(2 + Math.ceil(concurrency / SLOTS_PER_CONNECTION), MOST_MAIN_CONNECTIONS);
}
