// All that the commands print goes through here: data to stdout, messages to stderr.

/** Control characters, and those that reorder text, other than newline and tab. */
const UNSAFE = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/**
 * Escapes control characters, so that text from a job cannot move the cursor or retitle the window. The escapes are
 * also valid inside JSON.
 */
export function escapeControls(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function print(text: string): void {
  process.stdout.write(`${escapeControls(text)}\n`);
}

/** Prints any number of lines, waiting for the reader to keep up. Stops if the reader closes the pipe. */
export async function printLines(lines: Iterable<string>): Promise<void> {
  let chunk = '';
  const flush = () => new Promise((resolve) => process.stdout.write(escapeControls(chunk), resolve));
  for (const line of lines) {
    chunk += `${line}\n`;
    if (chunk.length < 65_536) continue;
    if (await flush()) return;
    chunk = '';
  }
  await flush();
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, undefined, 2));
}

export function say(message: string): void {
  process.stderr.write(`${escapeControls(message)}\n`);
}

export function oneLine(text: string, width: number): string {
  const line = text
    .slice(0, width * 4)
    .replace(/\s+/g, ' ')
    .trim();
  return line.length > width ? `${line.slice(0, width - 1).toWellFormed()}…` : line;
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * Returns a function that shows a progress message: in place on a terminal, and otherwise on a new line at most once a
 * second. An empty message clears it.
 */
export function progress(): (message: string) => void {
  let shown = '';
  let shownAt = Date.now();
  return (message) => {
    const isTerminal = process.stderr.isTTY;
    if (message === shown || (!isTerminal && (message === '' || Date.now() - shownAt < 1000))) return;
    [shown, shownAt] = [message, Date.now()];
    // A line that wrapped could not be overwritten.
    if (isTerminal)
      process.stderr.write(`\r\x1b[K${escapeControls(message).slice(0, (process.stderr.columns || 80) - 1)}`);
    else say(message);
  };
}
