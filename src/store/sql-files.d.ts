// `build/sql.ts` writes this module.

/** The text of each file in `migrations/`, by its name, in order. */
export const MIGRATIONS: Record<string, string>;
