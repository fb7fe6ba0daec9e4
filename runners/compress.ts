import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { task } from 'pg-runner';
import { z } from 'zod';

export default task({
  payload: z.object({ file: z.string(), to: z.string() }),
  noRetryOn: ['ENOENT', 'EISDIR'],
  timeout: '1m',
  async run({ file, to }, { signal }) {
    await mkdir(dirname(to), { recursive: true });
    const [input, output] = [createReadStream(file), createWriteStream(to)];
    await pipeline(input, createGzip(), output, { signal });
    return { bytesIn: input.bytesRead, bytesOut: output.bytesWritten };
  },
});
