// Loading some fifty modules would take a child longer than Node takes to start, so its own code
// and this package's exports are one script, of which a task's `import 'pg-runner'` gets the copy that is running.
import { writeFileSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';

const dist = fileURLToPath(new URL('..', import.meta.url));
const write = (name: string, code: string) => writeFileSync(join(dist, 'child', name), code);

const leaveOutLateImports: Plugin = {
  name: 'leave-out-late-imports',
  setup(plugin) {
    plugin.onResolve({ filter: /\/client\.js$/ }, ({ path, resolveDir }) => ({
      path: `../${relative(dist, join(resolveDir, path)).replaceAll(sep, '/')}`,
      external: true,
    }));
  },
};

/** A child whose tasks have no schedule does not pay for loading croner. */
const loadCronerOnUse: Plugin = {
  name: 'load-croner-on-use',
  setup(plugin) {
    plugin.onResolve({ filter: /^croner$/ }, ({ path, namespace }) =>
      namespace === 'on-use' ? { path, external: true } : { path, namespace: 'on-use' },
    );
    plugin.onLoad({ filter: /^croner$/, namespace: 'on-use' }, () => ({
      contents: "export function Cron(...args) { return new (require('croner').Cron)(...args); }",
    }));
  },
};

const { outputFiles } = await build({
  absWorkingDir: dist,
  bundle: true,
  format: 'cjs',
  platform: 'node',
  target: 'node20.19',
  stdin: {
    contents: `exports.api = () => require('./index.js');
      exports.serve = (argument) => require('./child/serve.js').serve(argument);`,
    resolveDir: dist,
  },
  // Errors are matched by their class names.
  keepNames: true,
  define: { 'import.meta.url': '__filename' },
  plugins: [leaveOutLateImports, loadCronerOnUse],
  write: false,
});
// A script has no `import()` of its own.
const library = outputFiles[0]?.text.replaceAll('await import(', 'await __import(');
write('library.js', `(function (require, __filename, __import, exports = {}) { ${library}\nreturn exports; })`);

const names = Object.keys(await import(new URL('../index.js', import.meta.url).href));
const main = "process.getBuiltinModule('node:module').createRequire(import.meta.url)('./main.cjs')";
write('package.js', `export const { ${names.join(', ')} } = ${main}.api();\n`);
write('package.cjs', "module.exports = require('./main.cjs').api();\n");
