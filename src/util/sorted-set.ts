import { OrderedMap } from '@js-sdsl/ordered-map';

/**
 * Items in order, at logarithmic cost for each step. `compare` may give 0 only for one and the same item, and an item
 * must be deleted before anything that `compare` reads of it is changed.
 */
export class SortedSet<T> {
  readonly #tree: OrderedMap<T, T>;

  constructor(compare: (a: T, b: T) => number) {
    this.#tree = new OrderedMap([], compare);
  }

  get first(): T | undefined {
    return this.#tree.front()?.[0];
  }

  add(item: T): void {
    this.#tree.setElement(item, item);
  }

  delete(item: T): boolean {
    return this.#tree.eraseElementByKey(item);
  }

  /** Items may be added and deleted meanwhile. The tree's own iterator would first copy all of them. */
  *[Symbol.iterator](): Generator<T, void> {
    for (let item = this.first; item !== undefined; item = this.#after(item)) yield item;
  }

  #after(item: T): T | undefined {
    const next = this.#tree.upperBound(item);
    return next.equals(this.#tree.end()) ? undefined : next.pointer[0];
  }
}
