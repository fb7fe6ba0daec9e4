import { setFlagsFromString } from 'node:v8';
import { PGlite, type PGliteOptions } from '@electric-sql/pglite';

export function createPGlite(options?: PGliteOptions): Promise<PGlite> {
  // Node 24 can abort ("Check failed: jit_page.has_value()") as it frees WebAssembly code that PGlite has done with.
  setFlagsFromString('--no-wasm-code-gc');
  return PGlite.create(options);
}
