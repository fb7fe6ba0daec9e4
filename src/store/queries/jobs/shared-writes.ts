import type { Claim } from '../../../job/rules/outcome.ts';
import type { JobStore } from '../../../job/runtime/host.ts';
import { callForValue } from '../../connection/call-function.ts';
import type { Session } from '../../connection/session.ts';
import { jobStore } from '../claims/job-store.ts';

const MOST_WRITES = 1000;
/** In characters. A larger result of a step is stored by itself. */
const LARGEST_RESULT = 16_384;

interface Write {
  claim: Claim;
  /** JSON text. */
  value: string;
  name?: string;
}

/** Sends one statement at a time, with the writes that have gathered during the last. */
class Gatherer {
  readonly #send: (writes: Write[]) => Promise<string | null | undefined>;
  readonly #waiting: (Write & { resolve(isStored: boolean): void; reject(error: unknown): void })[] = [];
  #isSending = false;

  /** `send` gives a JSON array of the places, from 1, of the writes that it has stored. */
  constructor(send: (writes: Write[]) => Promise<string | null | undefined>) {
    this.#send = send;
  }

  /** Resolves to false if the job's row was locked, or its claim is over. */
  write(write: Write): Promise<boolean> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ ...write, resolve, reject });
      if (!this.#isSending) void this.#sendAll();
    });
  }

  async #sendAll(): Promise<void> {
    this.#isSending = true;
    while (this.#waiting.length > 0) {
      const writes = this.#waiting.splice(0, MOST_WRITES);
      try {
        const stored = new Set(JSON.parse((await this.#send(writes)) as string));
        for (const [i, { resolve }] of writes.entries()) resolve(stored.has(i + 1));
      } catch (error) {
        for (const { reject } of writes) reject(error);
      }
    }
    this.#isSending = false;
  }
}

/**
 * Gives the stores of jobs that share children. Thousands of those may run at once, too many for each write to have a
 * commit of its own. A step that its batch has not stored is written by itself, so it fails as any job's would.
 */
export function sharedJobStores(session: Session): (claim: Claim) => JobStore {
  // A step and the progress of one job lock the same row, so the two kinds of batch take turns.
  let last: Promise<unknown> = Promise.resolve();
  const inTurn = (name: string, writes: Write[], args: Record<string, unknown>) => {
    const claims = { ids: writes.map(({ claim }) => claim.id), tokens: writes.map(({ claim }) => claim.token) };
    const reply = last.then(() => callForValue(session, name, { ...claims, ...args }));
    last = reply.catch(() => {});
    return reply;
  };
  const valuesOf = (writes: Write[]) => writes.map(({ value }) => value);
  const progress = new Gatherer((writes) =>
    inTurn('store_progress_of_many', writes, { json_values: valuesOf(writes) }),
  );
  const steps = new Gatherer((writes) =>
    inTurn('store_steps_of_many', writes, { names: writes.map(({ name }) => name), results: valuesOf(writes) }),
  );
  return (claim) => {
    const alone = jobStore(session, claim);
    return {
      ...alone,
      async saveProgress(value) {
        // Most often the job has ended meanwhile. If it has not, its `ProgressWriter` tries again.
        if (!(await progress.write({ claim, value }))) throw new Error('The progress was not stored');
      },
      async saveStep(name, value, chained) {
        const mayGather = chained.length === 0 && value.length <= LARGEST_RESULT;
        if (mayGather && (await steps.write({ claim, name, value }).catch(() => false))) return;
        await alone.saveStep(name, value, chained);
      },
    };
  };
}
