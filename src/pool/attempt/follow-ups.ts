import type { Attachment } from '../../child/protocol.ts';
import { type Call, ChainBudget, type ChainedJob } from '../../job/rules/follow-ups.ts';

/** The jobs and calls that a child has sent ahead of the frame that commits them. */
export class FollowUps {
  #items: Attachment[] = [];
  #budget = new ChainBudget();

  add(attachment: Attachment): void {
    this.#budget.spend('job' in attachment ? attachment.job : undefined);
    this.#items.push(attachment);
  }

  takeJobs(): ChainedJob[] | undefined {
    if (this.#items.length === 0) return undefined;
    return this.#take().map((item) => ('job' in item ? item.job : outOfTurn()));
  }

  takeCalls(): Call[] {
    return this.#take().map((item) => ('index' in item ? item : outOfTurn()));
  }

  #take(): Attachment[] {
    this.#budget = new ChainBudget();
    return this.#items.splice(0);
  }
}

function outOfTurn(): never {
  throw new Error('it mixed chained jobs with the calls of a workflow');
}
