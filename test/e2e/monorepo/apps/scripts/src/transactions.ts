// Each library's way to run some work in a transaction, which rolls back if the work throws.
import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';
import { drizzle } from 'drizzle-orm/node-postgres';
import { drizzle as drizzleOnPostgresJs } from 'drizzle-orm/postgres-js';
import knexOf from 'knex';
import { CamelCasePlugin, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import {
  fromDrizzle,
  fromKnex,
  fromKysely,
  fromPostgres,
  fromPrisma,
  fromTypeOrm,
  type SqlClient,
} from 'pg-runner/adapters';
import postgres from 'postgres';
import { DataSource } from 'typeorm';

/** Gets the adapter, and what the adapter was made from. */
type Work = (client: SqlClient, transaction: unknown) => Promise<unknown>;

export async function connect(url: string) {
  // One connection each, so that a statement which an adapter sent outside its transaction would never be answered.
  const pools = [1, 2].map(() => new pg.Pool({ connectionString: url, max: 1 }));
  const clients = [postgres(url, { max: 1, transform: postgres.camel }), postgres(url, { max: 1 })];
  const db = drizzle(pools[0]);
  const dbOnPostgresJs = drizzleOnPostgresJs(clients[1]);
  const knex = knexOf({ client: 'pg', connection: url, pool: { min: 0, max: 1 } });
  const kysely = new Kysely({ dialect: new PostgresDialect({ pool: pools[1] }), plugins: [new CamelCasePlugin()] });
  const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString: url, max: 1 }) });
  const dataSource = await new DataSource({ type: 'postgres', url, poolSize: 1 }).initialize();

  const transactions: Record<string, (work: Work) => Promise<unknown>> = {
    Drizzle: (work) => db.transaction((tx) => work(fromDrizzle(tx), tx)),
    'Drizzle on postgres.js': (work) => dbOnPostgresJs.transaction((tx) => work(fromDrizzle(tx), tx)),
    Knex: (work) => knex.transaction((trx) => work(fromKnex(trx), trx)),
    Kysely: (work) => kysely.transaction().execute((trx) => work(fromKysely(trx), trx)),
    'postgres.js': (work) => clients[0].begin((sql) => work(fromPostgres(sql), sql)),
    Prisma: (work) => prisma.$transaction((tx) => work(fromPrisma(tx), tx), { timeout: 60_000 }),
    TypeORM: (work) => dataSource.transaction((manager) => work(fromTypeOrm(manager), manager)),
    "TypeORM's QueryRunner": (work) =>
      dataSource.transaction(async ({ queryRunner }) => queryRunner && work(fromTypeOrm(queryRunner), queryRunner)),
  };
  const close = () =>
    Promise.all([
      ...[...pools, ...clients].map((pool) => pool.end()),
      knex.destroy(),
      prisma.$disconnect(),
      dataSource.destroy(),
    ]);
  return { transactions, close };
}
