// Turns our SQL files into a module. In a bundle, a path from our code would lead to the application's own files.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { readRelease } from './read-sql.ts';

const release = readRelease(fileURLToPath(new URL('../..', import.meta.url)));

writeFileSync(
  new URL('../store/schema/sql-files.js', import.meta.url),
  `export const RELEASE = ${JSON.stringify(release, undefined, 2)};\n`,
);
