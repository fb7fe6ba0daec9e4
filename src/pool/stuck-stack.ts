// Under --trace-sigint, Node answers SIGINT by printing its JavaScript stack, even from a busy loop. It needs no debug
// port and no second JavaScript thread.
import { readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { orElse } from '../job/or-else.ts';
import type { TaskModule } from './work.ts';

const TRACE = /KEYBOARD_INTERRUPT: [^\n]*\n((?: +at [^\n]{1,2000}\n){0,10})\n?/;
const PLACE = /(?<=at |\()((?:file:\/\/)?\/[^\n]*):(\d+):(\d+)(?=\)?$)/gm;
const INLINE_MAP = '//# sourceMappingURL=data:application/json;base64,';

/** Parts what went to stderr after the signal into the stack's frames and the rest. */
export function splitStuckStack(stderr: string, module: TaskModule): { frames: string; rest: string } {
  const frames = (TRACE.exec(stderr)?.[1] ?? '').trimEnd();
  const maps = new Map<string, SourceMap>();
  return {
    frames: frames.replace(
      PLACE,
      (place, file: string, line: string, column: string) =>
        orElse(() => sourcePlace(module, maps, file, Number(line), Number(column)), undefined) ?? place,
    ),
    rest: stderr.replace(TRACE, ''),
  };
}

/** The text comes from the child, so no file is read but those compiled for its module. */
function sourcePlace(
  { entry, compiled, folder }: TaskModule,
  maps: Map<string, SourceMap>,
  where: string,
  line: number,
  column: number,
): string | undefined {
  const file = where.startsWith('file:') ? fileURLToPath(where) : where;
  if (!compiled || !folder || dirname(file) !== dirname(entry)) return undefined;
  const map = maps.get(file) ?? readMap(join(folder, basename(file)));
  maps.set(file, map);
  const found = map.findEntry(line - 1, column - 1);
  if (!('originalSource' in found)) return undefined;
  const source = fileURLToPath(new URL(found.originalSource, pathToFileURL(file)));
  return `${source}:${found.originalLine + 1}:${found.originalColumn + 1}`;
}

function readMap(file: string): SourceMap {
  const code = readFileSync(file, 'utf8');
  const encoded = code.slice(code.lastIndexOf(INLINE_MAP) + INLINE_MAP.length);
  return new SourceMap(JSON.parse(Buffer.from(encoded, 'base64').toString()));
}
