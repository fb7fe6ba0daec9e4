/** For what may fail with nothing to be done about it: a getter that throws, a file or a process that has gone. */
export function orElse<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}
