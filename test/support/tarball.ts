import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { ROOT } from './project.ts';

/** As in a user's shell, with nothing of the npm that runs the tests, and with no tool reporting home. */
export const USER_ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_(package|lifecycle|config_local)|NODE_TEST)/.test(name)),
  ),
  NEXT_TELEMETRY_DISABLED: '1',
  CHECKPOINT_DISABLE: '1',
  YARN_ENABLE_TELEMETRY: '0',
  npm_config_update_notifier: 'false',
};

export const shellIn = (cwd: string) => execa({ cwd, env: USER_ENV, extendEnv: false });

/** Packs the build as it stands into `folder`. Packing the checkout itself would rebuild it under the other tests. */
export async function packBuild(folder: string): Promise<string> {
  const copy = join(folder, 'package');
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const name of manifest.files.filter((name) => !name.startsWith('!')))
    cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  return join(folder, (await shellIn(folder)`npm pack --silent ${copy}`).stdout);
}

/** Installs a package manager into `folder`, and gives the folder of its programs. */
export async function installTool(folder: string, specifier: string): Promise<string> {
  const prefix = join(folder, 'tools');
  await shellIn(folder)`npm install --prefix ${prefix} --prefer-offline --no-audit --no-fund ${specifier}`;
  return join(prefix, 'node_modules/.bin');
}
