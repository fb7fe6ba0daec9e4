// Turns our SQL files into a module. In a bundle, a path from our code would lead to the application's own files.
// The SQL would be half of such a bundle, and only a migration reads it. So it is compressed, and unpacked when read.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { brotliCompressSync } from 'node:zlib';
import { readRelease } from './read-sql.ts';

const { migrations, functions } = readRelease(fileURLToPath(new URL('../..', import.meta.url)));

function literalOf({ sql, ...rest }: { sql: string }): string {
  return `{ ...${JSON.stringify(rest)}, get sql() { return unpack('${brotliCompressSync(sql).toString('base64')}'); } }`;
}

writeFileSync(
  new URL('../store/schema/sql-files.js', import.meta.url),
  `import { brotliDecompressSync } from 'node:zlib';
const unpack = (text) => brotliDecompressSync(Buffer.from(text, 'base64')).toString();
export const RELEASE = {
  migrations: [${migrations.map(literalOf).join(', ')}],
  functions: ${literalOf(functions)},
};
`,
);
