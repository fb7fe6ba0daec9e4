import type { FollowUp } from '../../child/protocol.ts';
import { type Call, ChainBudget, type ChainedJob } from '../../job/rules/follow-ups.ts';

/** Buffers the chained jobs and workflow calls that a child sends, until the frame that commits them arrives. */
export class FollowUps {
  #items: FollowUp[] = [];
  #budget = new ChainBudget();

  add(followUp: FollowUp): void {
    this.#budget.spend('job' in followUp ? followUp.job : undefined);
    this.#items.push(followUp);
  }

  takeJobs(): ChainedJob[] | undefined {
    if (this.#items.length === 0) return undefined;
    return this.#take().map((item) => ('job' in item ? item.job : throwMixed()));
  }

  takeCalls(): Call[] {
    return this.#take().map((item) => ('index' in item ? item : throwMixed()));
  }

  #take(): FollowUp[] {
    this.#budget = new ChainBudget();
    return this.#items.splice(0);
  }
}

function throwMixed(): never {
  throw new Error('it mixed chained jobs with the calls of a workflow');
}
