// Jest cannot require an ES module, as Node can. So what a test imports is also built as CommonJS, into `dist/cjs/`.
// It is built file by file, so that the entry points share their classes. A `.cts` file stands in for its `.ts` twin.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, transform } from 'esbuild';

const dist = fileURLToPath(new URL('..', import.meta.url));
const outdir = join(dist, 'cjs');
const { exports } = JSON.parse(readFileSync(join(dist, '../package.json'), 'utf8'));
const entryPoints = Object.values<{ require?: string }>(exports).flatMap(
  (entry) => entry.require?.replace('./dist/cjs/', './') ?? [],
);

const { metafile } = await build({
  absWorkingDir: dist,
  entryPoints,
  outdir,
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  metafile: true,
  write: false,
});

/** The path from a file's CommonJS build to the file itself, as a string literal. */
function originalOf(file: string): string {
  return JSON.stringify(posix.relative(posix.join('cjs', posix.dirname(file)), file));
}

async function toCommonJs(file: string): Promise<string> {
  const twin = join(dist, file.replace(/\.js$/, '.cjs'));
  if (existsSync(twin)) return readFileSync(twin, 'utf8');
  const { code } = await transform(readFileSync(join(dist, file), 'utf8'), {
    format: 'cjs',
    target: 'node20.19',
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': '__moduleUrl' },
  });
  // It is the URL of the original, so that the paths which are taken from it still hold.
  const url = `const __moduleUrl = new URL(${originalOf(file)}, require('node:url').pathToFileURL(__filename)).href;\n`;
  return `'use strict';\n${code.includes('__moduleUrl') ? url : ''}${code}`;
}

rmSync(outdir, { recursive: true, force: true });
for (const file of Object.keys(metafile.inputs)) {
  mkdirSync(dirname(join(outdir, file)), { recursive: true });
  writeFileSync(join(outdir, file), await toCommonJs(file));
}
writeFileSync(join(outdir, 'package.json'), '{ "type": "commonjs" }\n');

// There is one set of types, so that what `runner types` declares holds however a file imports this package.
for (const file of entryPoints) {
  const types = `// @ts-ignore: under "module": "node16" this is an error, though it resolves.\nexport * from ${originalOf(file)};\n`;
  writeFileSync(join(outdir, file.replace(/\.js$/, '.d.ts')), types);
}
