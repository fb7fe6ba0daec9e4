/** Returns `fallback` if `read` throws. For failures that need no handling, such as reading a file that is gone. */
export function orElse<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}
