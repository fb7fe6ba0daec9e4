import { frame, Order } from '../child/protocol.ts';
import { Alarm, now } from '../job/clock.ts';
import type { Failure } from '../job/decide.ts';
import type { PostMortem } from './post-mortem.ts';
import type { ChildProcess } from './process.ts';

/** How long before the kill a stuck child is asked for its stack, if the grace is long enough. */
const TIME_FOR_STACK = 250;

/** The time between `ctx.signal` and SIGKILL. */
export class Grace {
  readonly #kill: Alarm;
  readonly #ask: Alarm | undefined;

  constructor(child: ChildProcess, postMortem: PostMortem, verdict: Failure, length: number) {
    const endsAt = now() + length;
    child.send(frame(Order.Abort, verdict.error));
    this.#kill = Alarm.at(endsAt, () => child.kill());
    if (verdict.cause !== 'timeout' || process.platform === 'win32') return;
    this.#ask = Alarm.at(endsAt - Math.min(length / 2, TIME_FOR_STACK), () => {
      postMortem.expectStack();
      child.interrupt();
    });
  }

  /** A child that has heard the abort is not stuck, and keeps all of its time. */
  heard(): void {
    this.#ask?.stop();
  }

  stop(): void {
    this.#ask?.stop();
    this.#kill.stop();
  }
}
