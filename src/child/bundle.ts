// A step of the build. Loading some forty modules would take a child longer than Node takes to start, so its own code
// and its view of this package are one file each.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { type BuildOptions, build } from 'esbuild';

const shared: BuildOptions = {
  absWorkingDir: fileURLToPath(new URL('..', import.meta.url)),
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  // Errors are matched by their class names.
  keepNames: true,
};

await build({ ...shared, entryPoints: ['child/main.js'], format: 'cjs', outfile: 'child/main.cjs' });

const { outputFiles } = await build({
  ...shared,
  entryPoints: ['index.js'],
  format: 'esm',
  write: false,
  plugins: [
    {
      name: 'leave-out-late-imports',
      setup(plugin) {
        plugin.onResolve({ filter: /\/(client|shift)\.js$/ }, ({ path, resolveDir }) => ({
          path: `../${resolveDir.split(/[/\\]/).at(-1)}/${path.slice(2)}`,
          external: true,
        }));
      },
    },
  ],
});

// An `import` of one of Node's modules reads every export, and so loads whatever those load lazily.
const contents = (outputFiles[0]?.text ?? '').replace(
  /^import (.*) from ("node:\w+");$/gm,
  (_, names: string, module: string) =>
    `const ${names.replaceAll(' as ', ': ')} = process.getBuiltinModule(${module});`,
);
writeFileSync(new URL('package.js', import.meta.url), contents);
