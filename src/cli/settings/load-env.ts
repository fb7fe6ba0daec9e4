import { resolve } from 'node:path';
import { messageOf, UsageError } from '../../job/errors/classes.ts';
import { envFilesIn, readEnvFile, replaceEnvFiles } from '../../store/target/env-files.ts';
import { projectRoot } from '../../store/target/target.ts';
import { say } from '../output/terminal.ts';

/** Loads the files given with `--env-file`, or else the project's. A variable that is set already keeps its value. */
export function loadEnv(given: string[] | undefined): void {
  if (given) replaceEnvFiles(given.map((path) => resolve(path)));
  for (const path of envFilesIn(projectRoot())) {
    const variables = given ? readGiven(path) : readIfAllowed(path);
    for (const [name, value] of Object.entries(variables ?? {})) process.env[name] ??= value;
  }
}

function readGiven(path: string): Record<string, string> {
  const variables = readEnvFile(path);
  if (!variables) throw new UsageError(`--env-file: there is no file ${path}`);
  return variables;
}

/** A service manager may have loaded a file that the service's own user cannot read. */
function readIfAllowed(path: string): Record<string, string> | undefined {
  try {
    return readEnvFile(path);
  } catch (error) {
    if (((error as Error).cause as NodeJS.ErrnoException | undefined)?.code !== 'EACCES') throw error;
    say(`warning: ${messageOf(error)}`);
    return undefined;
  }
}
