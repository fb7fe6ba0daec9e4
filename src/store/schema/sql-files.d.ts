// `build/sql.ts` writes this module.

export interface Migration {
  file: string;
  number: number;
  /** Releases that lack it cannot use the schema once it is applied. */
  breaking: boolean;
  /** The index's name, if the migration is a `create index concurrently`. */
  concurrentIndex?: string;
  sql: string;
}

/** The SQL that one release of pg-runner needs in its schema. */
export interface Release {
  /** In order. */
  migrations: Migration[];
  functions: { version: number; sql: string };
}

export const RELEASE: Release;
