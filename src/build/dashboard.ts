// Makes the dashboard page's few files, as one module. In an application's bundle, no path would lead to them.
import { writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const { outputFiles } = await build({
  absWorkingDir: fileURLToPath(new URL('../../src/dashboard/page', import.meta.url)),
  entryPoints: ['app.tsx', 'app.css', 'index.html', 'icon.svg'],
  outdir: 'unused',
  write: false,
  loader: { '.html': 'copy', '.svg': 'copy' },
  banner: { js: '/*! Includes Preact (MIT licence), copyright Jason Miller. */' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2022',
});

const files = Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text]));
writeFileSync(
  new URL('../dashboard/page-files.js', import.meta.url),
  `export const PAGE_FILES = ${JSON.stringify(files, undefined, 2)};\n`,
);
