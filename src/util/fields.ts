/** Splits a line at its first tabs into `count` fields. The last is the rest, which may be large and is not scanned. */
export function fieldsOf(line: string, count: number): string[] {
  const fields: string[] = [];
  let start = 0;
  while (fields.length < count - 1) {
    const end = line.indexOf('\t', start);
    fields.push(line.slice(start, end));
    start = end + 1;
  }
  fields.push(line.slice(start));
  return fields;
}
