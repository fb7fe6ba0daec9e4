import type { Command } from 'commander';
import {
  DASHBOARD_FLAGS,
  ENQUEUE_FLAGS,
  FILTER_FLAGS,
  type Flag,
  RUNNERS_FLAG,
  START_FLAGS,
} from './settings/flags.ts';

export interface CommandSpec {
  usage: string;
  summary: string;
  examples: string[];
  /** A command's code is imported only when it runs, so that none pays for another's dependencies. */
  load?(): Promise<(command: Command) => Promise<void>>;
  flags?: Flag[];
  /** The flags that can also be set by environment variables. */
  settings?: Flag[];
  json?: boolean;
  commands?: CommandSpec[];
}

const JOBS: CommandSpec[] = [
  {
    usage: 'list',
    summary: 'list jobs, newest first',
    examples: ['jobs list --status dead', 'jobs list --task geocode --limit 200 --json'],
    load: async () => (await import('./commands/jobs-list.ts')).list,
    flags: [
      ...FILTER_FLAGS,
      ['--limit <n>', 'how many (default: 50)'],
      ['--before <id>', 'only jobs older than this one'],
    ],
    json: true,
  },
  {
    usage: 'show <id>',
    summary: 'show a job and every failed attempt',
    examples: ['jobs show 41'],
    load: async () => (await import('./commands/jobs-show.ts')).show,
    json: true,
  },
  {
    usage: 'logs <id>',
    summary: "print what a job's attempts printed and logged",
    examples: ['jobs logs 41'],
    load: async () => (await import('./commands/jobs-logs.ts')).logs,
    json: true,
  },
  {
    usage: 'replay <id>',
    summary: 'run a stored job again here, and store nothing',
    examples: ['jobs replay 41', 'jobs replay 41 --inspect-brk'],
    load: async () => (await import('./commands/jobs-replay.ts')).replay,
    flags: [['--inspect-brk [port]', 'wait for a debugger (default port: 9229), with no timeout']],
    settings: [RUNNERS_FLAG],
    json: true,
  },
  {
    usage: 'retry [ids...]',
    summary: 'run jobs again or sooner, by id or by --status',
    examples: ['jobs retry 41 42', 'jobs retry --status dead --task geocode --at 10m'],
    load: async () => (await import('./commands/jobs-change.ts')).retry,
    flags: [
      ...FILTER_FLAGS,
      ['--at <when>', 'a duration from now, or a date with its zone'],
      ['--force', 'allow a completed job to run again'],
    ],
    json: true,
  },
  {
    usage: 'cancel [ids...]',
    summary: 'cancel unfinished jobs, by id or by --status',
    examples: ['jobs cancel 41', 'jobs cancel --status pending --key acme'],
    load: async () => (await import('./commands/jobs-change.ts')).cancel,
    flags: FILTER_FLAGS,
    json: true,
  },
  {
    usage: 'signal <id> <name> [json]',
    summary: "answer a workflow's wait",
    examples: [`jobs signal 41 approval '{"by": "Ada"}'`],
    load: async () => (await import('./commands/jobs-signal.ts')).signal,
  },
  {
    usage: 'purge [ids...]',
    summary: 'delete finished jobs, by id or by --status',
    examples: ['jobs purge 41', 'jobs purge --status dead --task geocode'],
    load: async () => (await import('./commands/jobs-change.ts')).purge,
    flags: FILTER_FLAGS,
    json: true,
  },
];

export const COMMANDS: CommandSpec[] = [
  {
    usage: 'init',
    summary: 'add a runners folder with an example task, and overwrite nothing',
    examples: ['init'],
    load: async () => (await import('./commands/init.ts')).init,
  },
  {
    usage: 'start',
    summary: 'run jobs until stopped',
    examples: ['start --concurrency 8', 'start --watch --dashboard', 'start --queues mail,reports --metrics 9464'],
    load: async () => (await import('./commands/start.ts')).start,
    settings: START_FLAGS,
  },
  {
    usage: 'enqueue <task> [json]',
    summary: 'add a job, and print its id',
    examples: [
      `enqueue geocode '{"address": "Berlin"}' --wait`,
      'enqueue report --delay 1h --unique',
      'enqueue geocode --file addresses.jsonl',
    ],
    load: async () => (await import('./commands/enqueue.ts')).enqueue,
    flags: ENQUEUE_FLAGS,
    json: true,
  },
  {
    usage: 'jobs',
    summary: 'list, inspect, retry, cancel, signal and purge jobs',
    examples: ['jobs list --status dead', 'jobs show 41'],
    commands: JOBS,
  },
  {
    usage: 'queues',
    summary: 'list the queues that are paused or have unfinished jobs',
    examples: ['queues', 'queues pause mail'],
    load: async () => (await import('./commands/queues.ts')).queues,
    json: true,
    commands: [
      {
        usage: 'pause <name>',
        summary: "keep every worker from starting this queue's jobs",
        examples: ['queues pause mail'],
        load: async () => (await import('./commands/queues.ts')).pause,
      },
      {
        usage: 'resume <name>',
        summary: 'undo a pause',
        examples: ['queues resume mail'],
        load: async () => (await import('./commands/queues.ts')).resume,
      },
    ],
  },
  {
    usage: 'schedules',
    summary: "list the schedules made at run time, and the modules' own",
    examples: ['schedules', 'schedules --task report --json'],
    load: async () => (await import('./commands/schedules.ts')).schedules,
    flags: [
      ['--task <name>', 'only this task'],
      ['--limit <n>', 'how many (default: 100)'],
      ['--after <cursor>', 'only those after this one'],
    ],
    json: true,
    commands: [
      {
        usage: 'add <name> <task> [json]',
        summary: 'add or replace a schedule',
        examples: [`schedules add acme-report report '{"customer": 7}' --cron '0 7 * * *' --time-zone Europe/Berlin`],
        load: async () => (await import('./commands/schedules.ts')).add,
        flags: [
          ['--cron <expression>', 'five fields, six with the seconds first, or a name such as @daily'],
          ['--time-zone <name>', 'such as Europe/Berlin (default: UTC)'],
          ...ENQUEUE_FLAGS.filter(([flag]) => !/^--(file|wait|run-at)\b/.test(flag)),
        ],
      },
      {
        usage: 'remove <name>',
        summary: 'remove a schedule that was made at run time',
        examples: ['schedules remove acme-report'],
        load: async () => (await import('./commands/schedules.ts')).remove,
      },
    ],
  },
  {
    usage: 'tasks',
    summary: 'list the tasks in the runners folder and those that workers have',
    examples: ['tasks', 'tasks --json'],
    load: async () => (await import('./commands/tasks.ts')).tasks,
    settings: [RUNNERS_FLAG],
    json: true,
    commands: [
      {
        usage: 'forget <name>',
        summary: 'make a name unknown, so that its jobs fail rather than wait',
        examples: ['tasks forget old-report'],
        load: async () => (await import('./commands/tasks.ts')).forget,
      },
    ],
  },
  {
    usage: 'stats',
    summary: 'count the jobs in each status',
    examples: ['stats', 'stats --queue mail --json'],
    load: async () => (await import('./commands/stats.ts')).stats,
    flags: FILTER_FLAGS.slice(1),
    json: true,
  },
  {
    usage: 'dashboard',
    summary: 'serve the dashboard, without a worker',
    examples: ['dashboard', 'dashboard --host 0.0.0.0 --port 8080   # with RUNNER_DASHBOARD_TOKEN set'],
    load: async () => (await import('./commands/dashboard.ts')).dashboard,
    settings: DASHBOARD_FLAGS,
  },
  {
    usage: 'types',
    summary: "write declarations that check tasks' names, payloads and results",
    examples: ['types', 'types --out src/runners.d.ts --watch'],
    load: async () => (await import('./commands/types.ts')).types,
    flags: [
      ['--out <file>', 'where (default: runners.d.ts beside package.json)'],
      ['--watch', 'keep it up to date'],
    ],
    settings: [RUNNERS_FLAG],
  },
  {
    usage: 'defaults',
    summary: 'show or change how long new jobs are kept once finished',
    examples: ['defaults', 'defaults --ttl 1h --error-ttl none'],
    load: async () => (await import('./commands/defaults.ts')).defaults,
    flags: [
      ['--ttl <limit>', 'for completed jobs: a duration, or none for ever'],
      ['--error-ttl <limit>', 'for all others: a duration, none for ever, or inherit for the same as --ttl'],
    ],
    json: true,
  },
  {
    usage: 'migrate',
    summary: 'create or upgrade the schema now',
    examples: ['migrate --database-url postgres://owner@host/app'],
    load: async () => (await import('./commands/migrate.ts')).migrate,
    flags: [['--force', 'upgrade from 0.1.0 though jobs of dead workers are still marked as running']],
    json: true,
  },
];
