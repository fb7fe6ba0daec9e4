// Under --trace-sigint, Node answers SIGINT by printing its JavaScript stack, even from a busy loop. It needs no debug
// port and no second JavaScript thread.
import { SourceMap } from 'node:module';
import { fileURLToPath } from 'node:url';
import { type Build, codeOf, readModules } from '../../loader/build.ts';
import { orElse } from '../../util/or-else.ts';
import type { TaskModule } from '../types.ts';

const TRACE = /KEYBOARD_INTERRUPT: [^\n]*\n((?: +at [^\n]{1,2000}\n){0,10})\n?/;
const LOCATION = /(?<=at |\()((?:file:\/\/)?\/[^\n]*):(\d+):(\d+)(?=\)?$)/gm;
const INLINE_MAP = '//# sourceMappingURL=data:application/json;base64,';

/** Splits what went to stderr after the signal into the stack's frames and the rest. */
export function splitStuckStack(stderr: string, { build, folder }: TaskModule): { frames: string; rest: string } {
  const frames = (TRACE.exec(stderr)?.[1] ?? '').trimEnd();
  // The child controls the paths in the stack, so source maps are read only from its module's builds.
  const modules = frames && build && folder ? orElse(() => readModules(folder), {}) : {};
  return {
    frames: frames.replace(
      LOCATION,
      (location, file: string, line: string, column: string) =>
        orElse(() => sourceLocation(modules, file, Number(line), Number(column)), undefined) ?? location,
    ),
    rest: stderr.replace(TRACE, ''),
  };
}

function sourceLocation(modules: Build['modules'], where: string, line: number, column: number): string | undefined {
  const file = where.startsWith('file:') ? fileURLToPath(where) : where;
  const code = modules[file] && codeOf(modules[file]);
  if (!code) return undefined;
  const encoded = code.slice(code.lastIndexOf(INLINE_MAP) + INLINE_MAP.length);
  const found = new SourceMap(JSON.parse(Buffer.from(encoded, 'base64').toString())).findEntry(line - 1, column - 1);
  return 'originalSource' in found ? `${file}:${found.originalLine + 1}:${found.originalColumn + 1}` : undefined;
}
