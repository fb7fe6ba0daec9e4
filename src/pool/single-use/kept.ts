import { Alarm, now } from '../../util/clock.ts';
import type { TaskModule } from '../types.ts';
import type { SingleUseChild } from './child.ts';

/** In milliseconds. */
const MAX_IDLE = 60_000;

interface Kept {
  /** The task's name and the key. */
  owner: string;
  until: number;
}

/** The sandboxes that wait for another job of their task and key. */
export class KeptSandboxes {
  readonly #capacity: number;
  readonly #maxIdle: number;
  /** Longest idle first. */
  readonly #all = new Map<SingleUseChild, Kept>();
  readonly #byOwner = new Map<string, SingleUseChild[]>();
  readonly #alarm = new Alarm(() => this.#evict());

  constructor(capacity: number, maxIdle = MAX_IDLE) {
    this.#capacity = capacity;
    this.#maxIdle = maxIdle;
  }

  add(child: SingleUseChild, key: string): void {
    const owner = ownerOf(child.module, key);
    this.#all.set(child, { owner, until: now() + this.#maxIdle });
    this.#byOwner.set(owner, [...(this.#byOwner.get(owner) ?? []), child]);
    this.#evict();
  }

  /** Takes out the key's most recently used sandbox. Those that were started on other terms are ended. */
  take(module: TaskModule, key: string, fingerprint: string): SingleUseChild | undefined {
    let taken: SingleUseChild | undefined;
    for (const child of this.#byOwner.get(ownerOf(module, key)) ?? []) {
      if (child.module !== module || child.fingerprint !== fingerprint) this.#end(child);
      else if (child.ready) taken = child;
    }
    if (taken) this.forget(taken);
    return taken;
  }

  /** Ends the sandboxes of every other module. */
  keepOnly(modules: Set<TaskModule>): void {
    for (const child of this.#all.keys()) if (!modules.has(child.module)) this.#end(child);
    if (this.#all.size === 0) this.#alarm.stop();
  }

  forget(child: SingleUseChild): void {
    const owner = this.#all.get(child)?.owner;
    if (owner === undefined) return;
    const others = (this.#byOwner.get(owner) ?? []).filter((other) => other !== child);
    this.#all.delete(child);
    if (others.length > 0) this.#byOwner.set(owner, others);
    else this.#byOwner.delete(owner);
  }

  #evict(): void {
    for (const [child, { until }] of this.#all) {
      if (this.#all.size <= this.#capacity && until > now()) return this.#alarm.ringBy(until);
      this.#end(child);
    }
  }

  #end(child: SingleUseChild): void {
    this.forget(child);
    child.kill();
  }
}

/** Neither a task's name nor a key has a control character. */
function ownerOf({ name }: TaskModule, key: string): string {
  return `${name}\n${key}`;
}
