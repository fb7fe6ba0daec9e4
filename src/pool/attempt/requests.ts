import { setTimeout as sleep } from 'node:timers/promises';
import type { Answer, Question } from '../../child/protocol.ts';
import { DatabaseError, messageOf } from '../../job/errors/classes.ts';
import { MB } from '../../job/options/size.ts';
import type { ChainedJob } from '../../job/rules/follow-ups.ts';
import type { JobStore } from '../../job/runtime/host.ts';

const RETRY_DELAY = 100;
/** How many questions a sandboxed attempt may ask, and how many characters may pass either way. */
const SANDBOX_QUOTA = { questions: 2000, text: 32 * MB };
const OVER_QUOTA = 'a sandboxed attempt may have 1,000 steps, with 32 MB of results';

export type Asked = Question & { number: number; text: string };

/** Takes one attempt's questions to the database. */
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

  /** Gives nothing once the attempt has stopped running. Throws if it may not ask. */
  answer(asked: Asked, chained: ChainedJob[]): Promise<Answer | undefined> {
    const quota = this.#quota;
    if (!quota) return this.#queryUntilAnswered(asked, chained);
    quota.text -= asked.text.length;
    if (asked.about === 'history' || --quota.questions < 0 || quota.text < 0) throw new RangeError(OVER_QUOTA);
    // One at a time, so that a sandbox cannot take every connection, or have many large answers on their way.
    const answer = this.#last.then(async () => {
      if (quota.text < 0) return { number: asked.number, error: OVER_QUOTA };
      const reply = await this.#queryUntilAnswered(asked, chained);
      quota.text -= reply?.text?.length ?? 0;
      return reply;
    });
    this.#last = answer;
    return answer;
  }

  /** A database outage only makes the task wait. */
  async #queryUntilAnswered(asked: Asked, chained: ChainedJob[]): Promise<Answer | undefined> {
    const { number } = asked;
    while (this.#isRunning()) {
      try {
        return { number, text: await this.#query(asked, chained) };
      } catch (error) {
        if (!(error instanceof DatabaseError)) return { number, error: messageOf(error) };
        await sleep(RETRY_DELAY);
      }
    }
    return undefined;
  }

  #query(asked: Asked, chained: ChainedJob[]): Promise<string | undefined> {
    switch (asked.about) {
      case 'readStep':
        return this.#store.readStep(asked.name);
      case 'saveStep':
        return this.#store.saveStep(asked.name, asked.text, chained).then(() => undefined);
      case 'history':
        return this.#store.history(asked.cursor);
    }
  }
}
