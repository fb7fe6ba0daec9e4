/** Counts the calls that have not settled, so that a shutdown can wait for them. */
export class InFlight {
  #count = 0;
  #onSettled: (() => void) | undefined;

  track<T>(call: Promise<T>): Promise<T> {
    this.#count++;
    call.then(this.#onCallSettled, this.#onCallSettled);
    return call;
  }

  /** Resolves when no call is in flight. It supports a single caller, which must prevent new calls from starting. */
  async settled(): Promise<void> {
    if (this.#count === 0) return;
    await new Promise<void>((resolve) => {
      this.#onSettled = resolve;
    });
  }

  readonly #onCallSettled = (): void => {
    if (--this.#count === 0) this.#onSettled?.();
  };
}
