import { setTimeout as sleep } from 'node:timers/promises';
import type { Answer, Question } from '../child/protocol.ts';
import { DatabaseError, messageOf } from '../job/errors.ts';
import type { JobStore } from '../job/host.ts';
import type { ChainedJob } from '../job/sequel.ts';

const RETRY_DELAY = 100;

export type Asked = Question & { number: number; text: string };

/** An outage only makes the task wait. Gives nothing once the job that asked has stopped running. */
export async function answer(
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
