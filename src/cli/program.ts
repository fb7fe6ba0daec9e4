import { createRequire } from 'node:module';
import { Command } from 'commander';
import { redactText } from '../job/redact.ts';
import { addFlags, DATABASE_FLAGS, ENQUEUE_FLAGS, FILTER_FLAGS, RUNNERS_FLAG, START_FLAGS } from './flags.ts';
import { say } from './terminal.ts';

type Action = (command: Command) => Promise<void>;

/** A command's code is imported only when it runs, so that none pays for another's dependencies. */
function define(parent: Command, usage: string, description: string, load: () => Promise<Action>): Command {
  const command = parent.command(usage).description(description);
  return command.action(async () => (await load())(command));
}

function printsData(command: Command): Command {
  return command.option('--json', 'print JSON');
}

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('../../package.json');
  const program = new Command('runner')
    .description('A Postgres job queue that runs every job in a killable child process')
    .version(version)
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (message) => say(redactText(message.trimEnd())) });
  addFlags(program, DATABASE_FLAGS, { fromEnv: true });

  const start = define(
    program,
    'start',
    'run jobs until stopped',
    async () => (await import('./commands/start.ts')).start,
  );
  addFlags(start, START_FLAGS, { fromEnv: true });

  const enqueue = define(
    program,
    'enqueue <task> [json]',
    'add a job, and print its id',
    async () => (await import('./commands/enqueue.ts')).enqueue,
  );
  addFlags(printsData(enqueue), ENQUEUE_FLAGS);

  const jobs = program.command('jobs').description('list, inspect, retry, cancel and purge jobs');
  const list = define(
    jobs,
    'list',
    'list jobs, newest first',
    async () => (await import('./commands/jobs-list.ts')).list,
  );
  addFlags(printsData(list), [
    ...FILTER_FLAGS,
    ['--limit <n>', 'how many (default: 50)'],
    ['--before <id>', 'only jobs older than this one'],
  ]);
  printsData(
    define(
      jobs,
      'show <id>',
      'show a job and every failed attempt',
      async () => (await import('./commands/jobs-show.ts')).show,
    ),
  );
  printsData(
    define(
      jobs,
      'logs <id>',
      "print what a job's attempts printed and logged",
      async () => (await import('./commands/jobs-logs.ts')).logs,
    ),
  );
  const replay = define(
    jobs,
    'replay <id>',
    'run a stored job again here, and store nothing',
    async () => (await import('./commands/jobs-replay.ts')).replay,
  );
  addFlags(printsData(replay), [['--inspect-brk [port]', 'wait for a debugger (default port: 9229), with no timeout']]);
  addFlags(replay, [RUNNERS_FLAG], { fromEnv: true });
  const retry = define(
    jobs,
    'retry [ids...]',
    'run jobs again, by id or by --status',
    async () => (await import('./commands/jobs-change.ts')).retry,
  );
  addFlags(printsData(retry), [
    ...FILTER_FLAGS,
    ['--at <when>', 'a duration from now, or a date with its zone'],
    ['--force', 'allow a completed job to run again'],
  ]);

  const cancel = define(
    jobs,
    'cancel [ids...]',
    'cancel unfinished jobs, by id or by --status',
    async () => (await import('./commands/jobs-change.ts')).cancel,
  );
  addFlags(printsData(cancel), FILTER_FLAGS);
  const purge = define(
    jobs,
    'purge [ids...]',
    'delete finished jobs, by id or by --status',
    async () => (await import('./commands/jobs-change.ts')).purge,
  );
  addFlags(printsData(purge), FILTER_FLAGS);

  const defaults = define(
    program,
    'defaults',
    'show or change how long new jobs are kept once finished',
    async () => (await import('./commands/defaults.ts')).defaults,
  );
  addFlags(printsData(defaults), [
    ['--ttl <limit>', 'for completed jobs: a duration, or none for ever'],
    ['--error-ttl <limit>', 'for all others: a duration, none for ever, or inherit for the same as --ttl'],
  ]);

  const tasks = define(
    program,
    'tasks',
    'list the tasks in the runners folder and those that workers have',
    async () => (await import('./commands/tasks.ts')).tasks,
  );
  addFlags(printsData(tasks), [RUNNERS_FLAG], { fromEnv: true });
  define(
    tasks,
    'forget <name>',
    'make a name unknown, so that its jobs fail rather than wait',
    async () => (await import('./commands/tasks.ts')).forget,
  );

  const loadQueues = () => import('./commands/queues.ts');
  const queues = printsData(
    define(
      program,
      'queues',
      'list the queues that are paused or have unfinished jobs',
      async () => (await loadQueues()).queues,
    ),
  );
  define(
    queues,
    'pause <name>',
    "keep every worker from starting this queue's jobs",
    async () => (await loadQueues()).pause,
  );
  define(queues, 'resume <name>', 'undo a pause', async () => (await loadQueues()).resume);

  const stats = define(
    program,
    'stats',
    'count the jobs in each status',
    async () => (await import('./commands/stats.ts')).stats,
  );
  addFlags(printsData(stats), FILTER_FLAGS.slice(1));
  printsData(
    define(
      program,
      'migrate',
      'create or upgrade the schema now',
      async () => (await import('./commands/migrate.ts')).migrate,
    ),
  );
  return program;
}
