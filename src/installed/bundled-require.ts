// Lets CommonJS packages, such as pg, load Node's modules from an ESM bundle that esbuild has made. There `require` is a
// stub that throws unless the global scope has a real one. That has to stay, since pg requires `tls` only as it connects.
// Everywhere else this does nothing. Import it before anything that leads to such a package.
import { nodeRequire } from './package.ts';

if (typeof require === 'function') {
  try {
    require('node:events');
  } catch {
    globalThis.require = nodeRequire(import.meta.url);
  }
}
