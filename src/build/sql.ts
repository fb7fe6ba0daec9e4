// Turns our SQL files into a module. In a bundle, a path from our code would lead to the application's own files.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

const folder = new URL('../../migrations/', import.meta.url);
const files = readdirSync(folder)
  .filter((file) => file.endsWith('.sql'))
  .sort()
  .map((file) => [file, readFileSync(new URL(file, folder), 'utf8')]);

writeFileSync(
  new URL('../store/sql-files.js', import.meta.url),
  `export const MIGRATIONS = ${JSON.stringify(Object.fromEntries(files), undefined, 2)};\n`,
);
