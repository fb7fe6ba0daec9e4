import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import type { Command } from 'commander';
import { listTasks } from '../../catalog/discover.ts';
import { projectRoot } from '../../store/target/target.ts';
import { EMBEDDED_FOLDER } from '../../util/project-files.ts';
import { say } from '../output/terminal.ts';
import { readSettings } from '../settings/settings.ts';

const EXAMPLE = `import { task } from 'pg-runner';

export default task({
  timeout: '30s',
  run({ name = 'world' }: { name?: string }, ctx) {
    ctx.log.info(\`attempt \${ctx.attempt}\`);
    return \`Hello, \${name}!\`;
  },
});
`;

export async function init(command: Command): Promise<void> {
  const root = projectRoot();
  const runners = resolve((await readSettings(command)).runners as string);
  mkdirSync(runners, { recursive: true });
  const [existing] = await listTasks(runners);
  if (existing) say(`${relative('.', runners)} has tasks already, so no example was added`);
  else {
    writeFileSync(join(runners, 'hello.ts'), EXAMPLE, { flag: 'wx' });
    say(`Created ${relative('.', join(runners, 'hello.ts'))}`);
  }
  ignoreDatabase(join(root, '.gitignore'));
  say(
    `\nNext:\n  npx runner start\n  npx runner enqueue ${existing ? 'TASK' : `hello '{"name": "Ada"}'`} --wait   # in a second terminal`,
  );
}

function ignoreDatabase(file: string): void {
  const text = existsSync(file) ? readFileSync(file, 'utf8') : '';
  if (text.split(/[\r\n]/).some((line) => line.trim().replace(/^\/|\/$/g, '') === EMBEDDED_FOLDER)) return;
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  appendFileSync(file, `${/[^\n]$/.test(text) ? newline : ''}${EMBEDDED_FOLDER}/${newline}`);
  say(`Added ${EMBEDDED_FOLDER}/ to ${relative('.', file)}`);
}
