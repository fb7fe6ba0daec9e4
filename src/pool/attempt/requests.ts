import { setTimeout as sleep } from 'node:timers/promises';
import type { StoreRequest, StoreResponse } from '../../child/protocol.ts';
import { DatabaseError, messageOf } from '../../job/errors/classes.ts';
import { MB } from '../../job/options/size.ts';
import type { ChainedJob } from '../../job/rules/follow-ups.ts';
import type { JobStore } from '../../job/runtime/host.ts';

const RETRY_DELAY = 100;
/**
 * How many requests a sandboxed attempt may make, and how many characters they and their responses may hold together.
 */
const SANDBOX_QUOTA = { requests: 2000, text: 32 * MB };
const OVER_QUOTA = 'a sandboxed attempt may have 1,000 steps, with 32 MB of results';

export type ReceivedRequest = StoreRequest & { number: number; text: string };

/** Runs one attempt's `JobStore` requests against the database. */
export class Requests {
  readonly #store: JobStore;
  readonly #quota: typeof SANDBOX_QUOTA | undefined;
  readonly #isRunning: () => boolean;
  #last: Promise<unknown> = Promise.resolve();

  constructor(store: JobStore, isSandboxed: boolean, isRunning: () => boolean) {
    this.#store = store;
    this.#quota = isSandboxed ? { ...SANDBOX_QUOTA } : undefined;
    this.#isRunning = isRunning;
  }

  /**
   * Resolves to undefined once the attempt has stopped running. Throws if a sandboxed attempt exceeds its quota or asks
   * for workflow history.
   */
  respond(request: ReceivedRequest, chained: ChainedJob[]): Promise<StoreResponse | undefined> {
    const quota = this.#quota;
    if (!quota) return this.#queryUntilAnswered(request, chained);
    quota.text -= request.text.length;
    if (request.about === 'history' || --quota.requests < 0 || quota.text < 0) throw new RangeError(OVER_QUOTA);
    // Run one at a time, so that a sandbox cannot take every connection, or have many large responses in flight.
    const response = this.#last.then(async () => {
      if (quota.text < 0) return { number: request.number, error: OVER_QUOTA };
      const reply = await this.#queryUntilAnswered(request, chained);
      quota.text -= reply?.text?.length ?? 0;
      return reply;
    });
    this.#last = response;
    return response;
  }

  /** Retries on a database error, so that an outage only makes the task wait. */
  async #queryUntilAnswered(request: ReceivedRequest, chained: ChainedJob[]): Promise<StoreResponse | undefined> {
    const { number } = request;
    while (this.#isRunning()) {
      try {
        return { number, text: await this.#query(request, chained) };
      } catch (error) {
        if (!(error instanceof DatabaseError)) return { number, error: messageOf(error) };
        await sleep(RETRY_DELAY);
      }
    }
    return undefined;
  }

  #query(request: ReceivedRequest, chained: ChainedJob[]): Promise<string | undefined> {
    switch (request.about) {
      case 'readStep':
        return this.#store.readStep(request.name);
      case 'saveStep':
        return this.#store.saveStep(request.name, request.text, chained).then(() => undefined);
      case 'history':
        return this.#store.history(request.cursor);
    }
  }
}
