import { needsProgram } from '../../support/needs.ts';
import { project } from '../../support/project.ts';

export const needsSandbox = needsProgram('bwrap');

/** A task that runs its payload's `code` as the body of an async function. */
export const EVALUATOR = `import cp from 'node:child_process'; import { once } from 'node:events'; import fs from 'node:fs';
  import http from 'node:http'; import https from 'node:https'; import net from 'node:net'; import os from 'node:os';
  const sleep = (ms) => new Promise((go) => setTimeout(go, ms));
  const sh = (line) => cp.execSync(line, { encoding: 'utf8', stdio: 'pipe' }).trim();
  const id = Math.random();
  export default ({ code, given }, ctx) => eval('(async () => {' + code + '})()');`;

/** A project whose tasks `untrusted/NAME` each evaluate their payload. */
export function tenantProject(t, names = ['a']) {
  const app = project(t);
  for (const name of names) app.write(`runners/untrusted/${name}.js`, EVALUATOR);
  const job = (code: string, { task = names[0], given = null, ...options } = {}) =>
    app.run(`untrusted/${task}`, { code, given }, { maxAttempts: 1, ...options });
  return {
    ...app,
    evaluate: job,
    /** The job's result, or its error as text. */
    async outcome(code: string, options = {}) {
      const { result, error } = await job(code, options);
      return error ? String(error) : result;
    },
    output: async (id: string) => (await app.queue.output(id)).map(({ output }) => output).join(''),
  };
}
