// Each adapter names only the method that it calls, so that this package depends on none of these libraries.
import type { SqlClient } from '../client/sql-client.ts';
import { objectWith } from '../job/options/check.ts';

export type { SqlClient };

// biome-ignore lint/suspicious/noExplicitAny: it stands for types of the libraries that cannot be imported here
type Foreign = any;

type With<Method extends string> = Record<Method, (...args: Foreign[]) => PromiseLike<Foreign>>;

/** Some drivers give the rows, and others a result that has them. */
function rowsOf(result: object[] | { rows: object[] }): object[] {
  return Array.isArray(result) ? result : result.rows;
}

/** Takes the `tx` of `db.transaction()`, on node-postgres or postgres.js. */
export function fromDrizzle(tx: With<'execute'>): SqlClient {
  objectWith('execute', 'a Drizzle transaction')(tx, 'The argument of fromDrizzle');
  return {
    async executeSql(sql, params) {
      // What Drizzle's `sql` tag would give, for a statement that is compiled already.
      const statement = { toQuery: () => ({ sql, params }) };
      return rowsOf(await tx.execute({ getSQL: () => statement }));
    },
  };
}

/** Takes the `trx` of `knex.transaction()`. */
export function fromKnex(trx: With<'raw'>): SqlClient {
  objectWith('raw', 'a Knex transaction')(trx, 'The argument of fromKnex');
  return {
    async executeSql(sql, values) {
      // Knex has one `?` for each use of a value, and reads `\?` as a question mark.
      const bindings: unknown[] = [];
      const text = sql.replaceAll('?', '\\?').replace(/\$(\d+)/g, (_, position) => {
        bindings.push(values[position - 1]);
        return '?';
      });
      return rowsOf(await trx.raw(text, bindings));
    },
  };
}

/** Takes the `trx` of `db.transaction().execute()`. */
export function fromKysely(trx: With<'executeQuery'>): SqlClient {
  objectWith('executeQuery', 'a Kysely transaction')(trx, 'The argument of fromKysely');
  return {
    async executeSql(sql, parameters) {
      // What Kysely's `CompiledQuery.raw` would give.
      const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
      return rowsOf(await trx.executeQuery({ sql, parameters, query, queryId: { queryId: 'pg-runner' } }));
    },
  };
}

/** Takes the `sql` of postgres.js's `sql.begin()`. */
export function fromPostgres(sql: With<'unsafe'>): SqlClient {
  objectWith('unsafe', 'the sql of a postgres.js transaction')(sql, 'The argument of fromPostgres');
  return { executeSql: async (text, values) => sql.unsafe(text, values) };
}

/** Takes the `tx` of an interactive `prisma.$transaction()`. */
export function fromPrisma(tx: With<'$queryRawUnsafe'>): SqlClient {
  objectWith('$queryRawUnsafe', 'a Prisma transaction')(tx, 'The argument of fromPrisma');
  return { executeSql: async (sql, values) => tx.$queryRawUnsafe(sql, ...values) };
}

/** Takes the `EntityManager` of `dataSource.transaction()`, or a `QueryRunner`. */
export function fromTypeOrm(manager: With<'query'>): SqlClient {
  objectWith('query', 'a TypeORM EntityManager or QueryRunner')(manager, 'The argument of fromTypeOrm');
  return { executeSql: async (sql, values) => manager.query(sql, values) };
}
