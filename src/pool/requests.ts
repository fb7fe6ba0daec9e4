import { setTimeout as sleep } from 'node:timers/promises';
import type { Answer, Question } from '../child/protocol.ts';
import { DatabaseError, messageOf } from '../job/errors.ts';
import type { JobStore } from '../job/host.ts';
import type { ChainedJob } from '../job/sequel.ts';
import { MB } from '../job/size.ts';

const RETRY_DELAY = 100;
/** What a sandboxed attempt may ask, and the characters that may pass either way. */
const RATION = { questions: 2000, text: 32 * MB };
const OVER_RATION = 'a sandboxed attempt may have 1,000 steps, with 32 MB of results';

export type Asked = Question & { number: number; text: string };

/** Takes a child's questions to the database. */
export class Requests {
  readonly #ration: typeof RATION | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(sandboxed: boolean) {
    this.#ration = sandboxed ? { ...RATION } : undefined;
  }

  /** Gives nothing once the job that asked has stopped running. Throws if the child may not ask. */
  answer(asked: Asked, chained: ChainedJob[], store: JobStore, isRunning: () => boolean): Promise<Answer | undefined> {
    const ration = this.#ration;
    if (!ration) return persist(asked, chained, store, isRunning);
    ration.text -= asked.text.length;
    if (asked.about === 'history' || --ration.questions < 0 || ration.text < 0) throw new RangeError(OVER_RATION);
    // One at a time, so that it cannot take every connection, or have many large answers on their way.
    const answer = this.#last.then(async () => {
      if (ration.text < 0) return { number: asked.number, error: OVER_RATION };
      const reply = await persist(asked, chained, store, isRunning);
      ration.text -= reply?.text?.length ?? 0;
      return reply;
    });
    this.#last = answer;
    return answer;
  }
}

/** An outage only makes the task wait. */
async function persist(
  asked: Asked,
  chained: ChainedJob[],
  store: JobStore,
  isRunning: () => boolean,
): Promise<Answer | undefined> {
  const { number } = asked;
  while (isRunning()) {
    try {
      return { number, text: await consult(store, asked, chained) };
    } catch (error) {
      if (!(error instanceof DatabaseError)) return { number, error: messageOf(error) };
      await sleep(RETRY_DELAY);
    }
  }
  return undefined;
}

function consult(store: JobStore, asked: Asked, chained: ChainedJob[]): Promise<string | undefined> {
  switch (asked.about) {
    case 'readStep':
      return store.readStep(asked.name);
    case 'saveStep':
      return store.saveStep(asked.name, asked.text, chained).then(() => undefined);
    case 'history':
      return store.history(asked.cursor);
  }
}
