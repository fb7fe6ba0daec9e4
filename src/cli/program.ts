import { createRequire } from 'node:module';
import { Command } from 'commander';
import { redactText } from '../job/errors/redact.ts';
import { nearest } from '../job/options/suggest.ts';
import { COMMANDS, type CommandSpec } from './commands.ts';
import { say } from './output/terminal.ts';
import { addFlags, DATABASE_FLAGS } from './settings/flags.ts';
import { loadEnv } from './settings/load-env.ts';

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('../../package.json');
  const program = new Command('runner')
    .description('A Postgres job queue that runs every job in a killable child process')
    .version(version)
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (message) => say(redactText(message.trimEnd())) });
  addFlags(program, DATABASE_FLAGS, { fromEnv: true });
  program
    .option('--env-file <file>', 'load variables from here, in place of .env.local and .env; may be repeated', collect)
    .hook('preAction', () => loadEnv(program.getOptionValue('envFile')));
  addExamples(program, ['init', 'start --concurrency 8', `enqueue hello '{"name": "Ada"}' --wait`]);
  for (const spec of COMMANDS) define(program, spec);
  return program;
}

function define(
  parent: Command,
  { usage, summary, examples, load, flags = [], settings = [], json, commands = [] }: CommandSpec,
): void {
  const command = parent.command(usage).description(summary);
  addFlags(command, flags);
  addFlags(command, settings, { fromEnv: true });
  if (json) command.option('--json', 'print JSON');
  addExamples(command, examples);
  for (const spec of commands) define(command, spec);
  if (!load) return;
  // If a command has both subcommands and an action of its own, Commander takes a mistyped subcommand for an argument.
  command.allowExcessArguments(commands.length > 0).action(async () => {
    const [unknown] = commands.length > 0 ? command.args : [];
    if (unknown) refuseUnknown(command, unknown);
    await (await load())(command);
  });
}

function refuseUnknown(parent: Command, name: string): never {
  const near = nearest(
    name,
    parent.commands.map((command) => command.name()),
  );
  return parent.error(`error: unknown command '${name}'${near ? `\n(Did you mean ${near}?)` : ''}`);
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function addExamples(command: Command, examples: string[]): void {
  command.addHelpText('after', `\nExamples:\n${examples.map((example) => `  runner ${example}`).join('\n')}`);
}
