/** Counts the calls that have not settled, so that a shutdown can wait for them. */
export class InFlight {
  #count = 0;
  #onSettled: (() => void) | undefined;

  track<T>(call: Promise<T>): Promise<T> {
    this.#count++;
    call.then(this.#leave, this.#leave);
    return call;
  }

  /** For one caller, who lets no new call start. */
  async settled(): Promise<void> {
    if (this.#count === 0) return;
    await new Promise<void>((resolve) => {
      this.#onSettled = resolve;
    });
  }

  readonly #leave = (): void => {
    if (--this.#count === 0) this.#onSettled?.();
  };
}
