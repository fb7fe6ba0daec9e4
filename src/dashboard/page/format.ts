export function count(value: number): string {
  return value.toLocaleString('en', value >= 1e6 ? { notation: 'compact', maximumSignificantDigits: 3 } : {});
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
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 1000) return 'now';
  const length = span(Math.round(Math.abs(ahead) / 1000) * 1000);
  return ahead > 0 ? `in ${length}` : `${length} ago`;
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}
