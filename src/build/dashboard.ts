// Makes the dashboard page's few files from its source.
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

await build({
  absWorkingDir: fileURLToPath(new URL('../../src/dashboard/page', import.meta.url)),
  entryPoints: ['app.tsx', 'app.css', 'index.html', 'icon.svg'],
  outdir: fileURLToPath(new URL('../dashboard/page', import.meta.url)),
  loader: { '.html': 'copy', '.svg': 'copy' },
  banner: { js: '/*! Includes Preact (MIT licence), copyright Jason Miller. */' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2022',
});
