import type { Session } from './session.ts';

/** By function name. A busy worker makes thousands of calls a second, so each statement is put together once. */
const statements = new Map<string, string>();

/**
 * Calls one of the functions in `functions/` with named arguments, and gives these columns of its rows by name. An
 * argument that is `undefined` is null. Every call of one function must have the same arguments and columns in the
 * same order, since its statement is kept, and prepared, under the function's name.
 */
export async function callFunction<Column extends string>(
  session: Session,
  name: string,
  args: Record<string, unknown>,
  columns: readonly Column[],
): Promise<Record<Column, string | null>[]> {
  let sql = statements.get(name);
  if (sql === undefined) {
    const named = Object.keys(args).map((argument, i) => `${argument} => $${i + 1}`);
    sql = `select ${columns.join(', ')} from runner.${name}(${named.join(', ')})`;
    statements.set(name, sql);
  }
  return (await session.query(sql, Object.values(args))).map((row) => {
    const fields = {} as Record<Column, string | null>;
    columns.forEach((column, i) => {
      fields[column] = row[i] ?? null;
    });
    return fields;
  });
}

/** For a function that returns one value, whose column Postgres names after it. */
export async function callForValue(
  session: Session,
  name: string,
  args: Record<string, unknown>,
): Promise<string | null> {
  return (await callFunction(session, name, args, [name]))[0]?.[name] ?? null;
}
