// Compiling its own code takes a child a quarter as long as Node takes to start. Run as a job, this saves the bytecode
// of just those functions that a job needs, for the children that start after it.
import { chmodSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const { api, script } = createRequire(import.meta.url)('./main.cjs');

export default api().task({
  run(file: string) {
    // V8 does not check what it is given, so no child may find half of it.
    writeFileSync(`${file}.new`, script.createCachedData());
    // Root's sandboxes run as other users.
    chmodSync(`${file}.new`, 0o644);
    renameSync(`${file}.new`, file);
  },
});
