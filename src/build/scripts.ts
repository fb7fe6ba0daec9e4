// Joins the code that must load without waiting, or without a module loader, into CommonJS scripts.
import { fileURLToPath } from 'node:url';
import { type BuildOptions, build } from 'esbuild';

const shared: BuildOptions = {
  absWorkingDir: fileURLToPath(new URL('..', import.meta.url)),
  bundle: true,
  format: 'cjs',
  platform: 'node',
  target: 'node20.19',
};
const withOwnUrl: BuildOptions = {
  packages: 'external',
  define: { 'import.meta.url': '__url' },
  banner: { js: `'use strict'; const __url = require('node:url').pathToFileURL(__filename).href;` },
};

for (const folder of ['loader', 'compiler'])
  await build({ ...shared, ...withOwnUrl, entryPoints: [`${folder}/index.js`], outfile: `${folder}/bundle.cjs` });
for (const name of ['hand-over', 'route'])
  await build({ ...shared, entryPoints: [`child/network/${name}.js`], outfile: `child/network/${name}.cjs` });
await build({
  ...shared,
  entryPoints: ['pool/process/reaper-main.js'],
  outfile: 'pool/process/reaper-bundle.cjs',
  minify: true,
});
