import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { discoverTasks, type TaskFile } from '../../catalog/discover.ts';
import { messageOf, UsageError } from '../../job/errors/classes.ts';
import { projectRoot } from '../../store/target/target.ts';
import { plural, say } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';
import { readSettings } from '../settings/settings.ts';

const HEADING = '// Written by "runner types". Run that again when a task is added, renamed or removed.';
const WATCH_INTERVAL = 250;

export async function types(command: Command): Promise<void> {
  const {
    values: { out, watch, ...values },
    label,
  } = readFlags(command);
  const runners = resolve((await readSettings(command, { values, label })).runners as string);
  const file = out === undefined ? join(projectRoot(), 'runners.d.ts') : resolve(String(out));
  if (!/\.d\.[cm]?ts$/.test(file)) throw new UsageError(`--out must end in .d.ts, but got ${out}`);
  const update = async () => {
    const tasks = (await discoverTasks(runners)).filter(({ problem }) => !problem);
    write(file, declarations(tasks, dirname(file)));
    return `${relative('.', file)} declares ${plural(tasks.length, 'task')}`;
  };
  let lastMessage = await update();
  say(lastMessage);
  while (watch) {
    await sleep(WATCH_INTERVAL);
    const message = await update().catch((error) => `error: ${messageOf(error)}`);
    if (message !== lastMessage) say(message);
    lastMessage = message;
  }
}

/** The declarations refer to each module's type, so they follow edits to a module, and no task code has to run. */
function declarations(tasks: TaskFile[], folder: string): string {
  const members = tasks.map(({ name, file }) => {
    const path = `./${relative(folder, file).replaceAll(sep, '/')}`.replace(/^\.\/\.\./, '..').replace(/tsx?$/i, 'js');
    // Without allowJs a JavaScript module has no type, and that error would switch off the checks of the others.
    return `    ${JSON.stringify(name)}: ${/jsx?$/i.test(file) ? 'unknown' : `typeof import(${JSON.stringify(path)})`};`;
  });
  return [
    HEADING,
    "import 'pg-runner';",
    '',
    "declare module 'pg-runner' {",
    '  interface Tasks {',
    ...members,
    '  }',
    '}',
    '',
  ].join('\n');
}

function write(file: string, text: string): void {
  const before = existsSync(file) ? readFileSync(file, 'utf8') : HEADING;
  if (!before.includes(HEADING))
    throw new UsageError(`${file} was not written by this command. Choose another with --out`);
  if (before === text) return;
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}
