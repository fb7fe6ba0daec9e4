// An internal task that saves V8's bytecode for the children that start later. Without it, compiling a child's own code
// adds a quarter to Node's start time. It runs as a job so that the bytecode covers just the functions that a job
// needs.
import { chmodSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const { api, script } = createRequire(import.meta.url)('./main.cjs');

export default api().task({
  run(file: string) {
    // V8 does not validate cached bytecode, so write and then rename: no child may read a partial file.
    writeFileSync(`${file}.new`, script.createCachedData());
    // When the worker is root, its sandboxes run as other users and must be able to read the file.
    chmodSync(`${file}.new`, 0o644);
    renameSync(`${file}.new`, file);
  },
});
