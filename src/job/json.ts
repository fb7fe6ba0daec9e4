export const MAX_VALUE_BYTES = 16 * 1024 * 1024;
export const MAX_DEPTH = 200;

/** What a value is once it has been through JSON. */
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
const TOO_LARGE = 'is larger than the limit of 16 MB';

/**
 * Like `JSON.stringify`, but refuses, with its path, any value that would not come back as it went in.
 * The text is one line and holds no U+0000 or lone surrogate, so it is safe in a frame and in Postgres.
 */
export function encodeJson(value: unknown, name: string, Refusal: new (message: string) => Error): string {
  try {
    const text = encode(value, '', []);
    if (text === undefined) throw new Unstorable('is undefined, which JSON cannot hold');
    if (text.length * 3 > MAX_VALUE_BYTES && Buffer.byteLength(text) > MAX_VALUE_BYTES) throw new Unstorable(TOO_LARGE);
    return text;
  } catch (error) {
    if (!(error instanceof Unstorable)) throw error;
    throw new Refusal(`${name}${error.reason === TOO_LARGE ? '' : formatPath(error.path)} ${error.reason}`);
  }
}

export function formatPath(path: readonly PropertyKey[]): string {
  const steps = path.slice(0, 20).map((key) => {
    if (typeof key !== 'string') return `[${String(key)}]`;
    return /^[a-z_$][\w$]{0,79}$/i.test(key) ? `.${key}` : `[${JSON.stringify(key.slice(0, 80))}]`;
  });
  return steps.join('') + (path.length > 20 ? '…' : '');
}

function encode(value: unknown, key: string | number, parents: object[]): string | undefined {
  if (typeof value !== 'object' || value === null) return encodeScalar(value);
  // These two have a `toJSON` that loses what they were.
  if (Buffer.isBuffer(value)) throw unstorable('a Buffer');
  if (value instanceof Date && Number.isNaN(value.getTime())) throw unstorable('an invalid Date');
  const plain: unknown = 'toJSON' in value && typeof value.toJSON === 'function' ? value.toJSON(String(key)) : value;
  return typeof plain === 'object' && plain !== null ? encodeContainer(plain, parents) : encodeScalar(plain);
}

function encodeScalar(value: unknown): string | undefined {
  switch (typeof value) {
    case 'string':
      return quote(value);
    case 'number':
      if (Number.isNaN(value)) throw unstorable('NaN');
      if (!Number.isFinite(value)) throw new Unstorable('is a number that a double cannot hold; send it as a string');
      return Object.is(value, -0) ? '-0' : String(value);
    case 'boolean':
    case 'object':
      return String(value);
    case 'undefined':
      return undefined;
    default:
      throw unstorable(typeof value === 'bigint' ? 'a BigInt' : `a ${typeof value}`);
  }
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what JSON escapes
const NEEDS_ESCAPES = /["\\\u0000-\u001f\ud800-\udfff]/;

function quote(text: string): string {
  if (text.length > MAX_VALUE_BYTES) throw new Unstorable(TOO_LARGE);
  return NEEDS_ESCAPES.test(text) ? JSON.stringify(text) : `"${text}"`;
}

function encodeContainer(container: object, parents: object[]): string {
  if (parents.includes(container)) throw unstorable('a cycle');
  if (parents.length === MAX_DEPTH) throw new Unstorable(TOO_DEEP);
  const keys = Array.isArray(container) ? undefined : keysOf(container);
  const count = (keys ?? (container as unknown[])).length;
  // Joined at the end, since a string that grows holds on to some sixty bytes for each piece.
  const members: string[] = [];
  let length = 0;
  let key: string | number = 0;
  parents.push(container);
  try {
    for (let i = 0; i < count; i++) {
      key = keys?.[i] ?? i;
      const member = encode((container as Record<string | number, unknown>)[key], key, parents);
      if (member === undefined) {
        if (keys) continue;
        throw unstorable('undefined in an array');
      }
      const text = typeof key === 'string' ? `${quote(key)}:${member}` : member;
      members.push(text);
      length += text.length + 1;
      if (length > MAX_VALUE_BYTES) throw new Unstorable(TOO_LARGE);
    }
  } catch (error) {
    if (error instanceof Unstorable) error.path.unshift(key);
    throw error;
  }
  parents.pop();
  return keys ? `{${members.join()}}` : `[${members.join()}]`;
}

/** Refuses the objects whose content is not in their properties: a Map, a Set, a RegExp, an Error, a Promise. */
function keysOf(object: object): string[] {
  const tag = Object.prototype.toString.call(object);
  if (tag !== '[object Object]') throw unstorable(`an instance of ${tag.slice(8, -1)}`);
  return Object.keys(object);
}

function unstorable(what: string): Unstorable {
  return new Unstorable(`is ${what}, which JSON cannot hold`);
}
