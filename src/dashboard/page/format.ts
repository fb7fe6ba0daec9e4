import { serverNow } from './request.ts';

export function count(value: number): string {
  return value.toLocaleString('en', value >= 1e6 ? { notation: 'compact', maximumSignificantDigits: 3 } : {});
}

export function estimate(value: number): string {
  return `≈${value.toLocaleString('en', { notation: 'compact', maximumSignificantDigits: 2 })}`;
}

export function size(bytes: number): string {
  const [unit, name] = bytes < 1024 ** 2 ? [1024, 'KB'] : [1024 ** 2, 'MB'];
  return `${count(Math.round(bytes / unit))} ${name}`;
}

export function clock(at: string | number): string {
  return new Date(at).toLocaleString(undefined, { weekday: 'short', hour: 'numeric', minute: '2-digit' });
}

export function rate(value: number): string {
  return `${value.toLocaleString('en', { maximumSignificantDigits: value < 100 ? 2 : 3 })}/s`;
}

const UNITS = [
  [86_400_000, 'd'],
  [3_600_000, 'h'],
  [60_000, 'min'],
  [1000, 's'],
] as const;

export function span(milliseconds: number): string {
  const [size, unit] = UNITS.find(([least]) => milliseconds >= least) ?? [1, 'ms'];
  const value = milliseconds / size;
  return `${value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 })} ${unit}`;
}

export function relative(time: string): string {
  const ahead = Date.parse(time) - serverNow();
  if (Math.abs(ahead) < 1000) return 'now';
  const length = span(Math.round(Math.abs(ahead) / 1000) * 1000);
  return ahead > 0 ? `in ${length}` : `${length} ago`;
}

export function plural(value: number, noun: string): string {
  return `${value.toLocaleString('en')} ${noun}${value === 1 ? '' : 's'}`;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are a terminal's colours, links and titles.
const TERMINAL_CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;

export function withoutCodes(text: string): string {
  return text.replace(TERMINAL_CODES, '');
}

/** Indents JSON without parsing it, since it may be cut short, and a number may have more digits than a double. */
export function indentJson(json: string): string {
  let depth = 0;
  const line = () => `\n${'  '.repeat(Math.max(Math.min(depth, 20), 0))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"?|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => {
    if (token === '{' || token === '[') depth++;
    if (token === '}' || token === ']') depth--;
    if (token === '{' || token === '[' || token === ',') return token + line();
    if (token === '}' || token === ']') return line() + token;
    return token === ':' ? ': ' : token.trimStart();
  });
}
