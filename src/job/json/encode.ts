export const MAX_VALUE_BYTES = 16 * 1024 * 1024;
export const MAX_DEPTH = 200;

/** The type of a value after a round trip through JSON. */
export type Decoded<T> = T extends { toJSON(): infer Json }
  ? Json
  : T extends object
    ? { [Key in keyof T]: Decoded<T[Key]> }
    : T;

/** Thrown from deep inside a value; each level adds its key on the way out. */
class Unstorable {
  readonly path: (string | number)[] = [];
  readonly reason: string;
  constructor(reason: string) {
    this.reason = reason;
  }
}

export const TOO_DEEP = `is nested deeper than the limit of ${MAX_DEPTH} levels`;
export const INEXACT_NUMBER = 'is a number that a double cannot hold digit for digit; send it as a string';
const TOO_LARGE = 'is larger than the limit of 16 MB';

/**
 * Like `JSON.stringify`, but refuses, with its path, any value that would not come back as it went in.
 * The text is one line and holds no U+0000 or lone surrogate, so it is safe in a frame and in Postgres.
 */
export function encodeJson(value: unknown, name: string, ErrorClass: new (message: string) => Error): string {
  try {
    const normalizer = new Normalizer();
    const plain = normalizer.plain(value, '');
    if (plain === undefined) throw unstorable('undefined');
    const text = normalizer.hasMinusZero
      ? JSON.stringify(plain).replaceAll(`"${MINUS_ZERO}"`, '-0')
      : JSON.stringify(plain);
    if (text.length * 3 > MAX_VALUE_BYTES && Buffer.byteLength(text) > MAX_VALUE_BYTES) throw new Unstorable(TOO_LARGE);
    return text;
  } catch (error) {
    if (!(error instanceof Unstorable)) throw error;
    throw new ErrorClass(`${name}${error.reason === TOO_LARGE ? '' : formatPath(error.path)} ${error.reason}`);
  }
}

export function formatPath(path: readonly PropertyKey[]): string {
  const steps = path.slice(0, 20).map((key) => {
    if (typeof key !== 'string') return `[${String(key)}]`;
    return /^[a-z_$][\w$]{0,79}$/i.test(key) ? `.${key}` : `[${JSON.stringify(key.slice(0, 80))}]`;
  });
  return steps.join('') + (path.length > 20 ? '…' : '');
}

/** `JSON.stringify` drops the sign of -0, so -0 is replaced by this placeholder and restored in the text. */
const MINUS_ZERO = `-0 ${Math.random()} ${Math.random()}`;
const EMPTY = {};

/**
 * Validates a value and returns an equivalent that `JSON.stringify` encodes without loss. Each getter and `toJSON` is
 * called once.
 */
class Normalizer {
  hasMinusZero = false;
  readonly #parents: object[] = [];
  /**
   * A lower bound on the JSON's length. It stops the traversal early when shared references expand a small value into a huge
   * one.
   */
  #length = 0;

  plain(value: unknown, key: string | number): unknown {
    if (typeof value !== 'object' || value === null) return this.#scalar(value);
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON !== 'function') return this.#container(value);
    // `toJSON` would silently turn a Buffer into a plain object, and an invalid Date into null.
    if (Buffer.isBuffer(value)) throw unstorable('a Buffer');
    if (value instanceof Date && Number.isNaN(value.getTime())) throw unstorable('an invalid Date');
    const json: unknown = toJSON.call(value, String(key));
    return typeof json === 'object' && json !== null ? this.#container(json) : this.#scalar(json);
  }

  #scalar(value: unknown): unknown {
    if (typeof value === 'string') this.#count(value.length + 2);
    else if (typeof value === 'number') {
      if (Number.isNaN(value)) throw unstorable('NaN');
      if (!Number.isFinite(value)) throw new Unstorable(INEXACT_NUMBER);
      this.#count(Number.isInteger(value) && Math.abs(value) < 100 ? 1 : 3);
      if (!Object.is(value, -0)) return value;
      this.hasMinusZero = true;
      return MINUS_ZERO;
    } else if (typeof value === 'boolean' || value === null) this.#count(4);
    else if (value !== undefined) throw unstorable(typeof value === 'bigint' ? 'a BigInt' : `a ${typeof value}`);
    return value;
  }

  #container(container: object): object {
    const parents = this.#parents;
    if (parents.includes(container)) throw unstorable('a cycle');
    if (parents.length === MAX_DEPTH) throw new Unstorable(TOO_DEEP);
    parents.push(container);
    this.#count(1);
    const plain = Array.isArray(container) ? this.#array(container) : this.#object(container);
    parents.pop();
    return plain;
  }

  /** Copies the array only if an item changes or the array has a `toJSON`. */
  #array(array: unknown[]): unknown[] {
    let copy: unknown[] | undefined = 'toJSON' in array ? [] : undefined;
    let i = 0;
    try {
      for (; i < array.length; i++) {
        const item = array[i];
        const plain = this.plain(item, i);
        if (plain === undefined) throw unstorable('undefined in an array');
        this.#count(1);
        if (plain !== item) copy ??= Array.from({ length: i }, (_, before) => array[before]);
        copy?.push(plain);
      }
    } catch (error) {
      throw prependToPath(i, error);
    }
    return copy ?? array;
  }

  #object(object: object): object {
    // Rejects objects whose content is not in their properties, such as a Map, Set, RegExp, Error or Promise.
    const tag = Object.prototype.toString.call(object);
    if (tag !== '[object Object]') throw unstorable(`an instance of ${tag.slice(8, -1)}`);
    const copy: Record<string, unknown> = { ...object };
    let isEmpty = true;
    for (const key in copy) {
      if (!Object.hasOwn(copy, key)) continue;
      try {
        const member = copy[key];
        const plain = this.plain(member, key);
        if (plain !== member) copy[key] = plain;
        if (plain !== undefined) this.#count(key.length + 4);
        isEmpty = false;
      } catch (error) {
        throw prependToPath(key, error);
      }
    }
    return isEmpty ? EMPTY : copy;
  }

  #count(characters: number): void {
    this.#length += characters;
    if (this.#length > MAX_VALUE_BYTES) throw new Unstorable(TOO_LARGE);
  }
}

function prependToPath(key: string | number, error: unknown): unknown {
  if (error instanceof Unstorable) error.path.unshift(key);
  return error;
}

function unstorable(what: string): Unstorable {
  return new Unstorable(`is ${what}, which JSON cannot hold`);
}
