import { Database } from '../../store/connection/database.ts';
import { isBusy } from '../../store/connection/error-kinds.ts';
import type { Session } from '../../store/connection/session.ts';
import type { Target } from '../../store/target/target.ts';
import type { FailureLog } from '../loops/failure-log.ts';
import { pause } from '../loops/repeat.ts';

const FOR_STEPS = 4;
/** The loop's two, and one for each upkeep service. */
const FOR_THE_REST = 6;
const SHORTEST_PATIENCE = 5000;
const SHORTEST_CONNECT = 1000;
const LAST_WORDS = 2000;
const RETRY_DELAY = 500;

/** A worker's connections. None is from a pool that it was given, where the application could hold them all. */
export class Connections {
  readonly main: Database;
  /** One of its own, so that after an outage it has one dead connection to get past, within half a lease. */
  readonly heartbeat: Database;
  /** For what running jobs ask. */
  readonly steps: Session;

  constructor(given: Target, lease: number) {
    const target = given.kind === 'server' ? { ...given, borrowed: undefined } : given;
    this.main = new Database(target, {
      connections: FOR_STEPS + FOR_THE_REST,
      queryTimeout: Math.max(lease, SHORTEST_PATIENCE),
    });
    this.heartbeat = new Database(target, {
      connections: 1,
      queryTimeout: lease / 2,
      connectTimeout: Math.max(lease / 2, SHORTEST_CONNECT),
    });
    this.steps = this.main.limitedTo(FOR_STEPS);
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
    }, LAST_WORDS);
    await finish();
    await Promise.all(all.map((database) => database.close()));
    clearTimeout(timer);
  }
}
