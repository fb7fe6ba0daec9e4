import { randomInt } from 'node:crypto';
import { existsSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { REPORTS_FD } from '../../child/protocol.ts';
import { orElse } from '../../util/or-else.ts';
import { bytecodePath, type Launch, nodeCommand } from '../process/launch.ts';
import type { ChildSetup } from '../types.ts';
import { INPUT, type Mount, type Sandbox, SCRATCH } from './sandbox.ts';
import { NETWORK_SETTINGS, SANDBOX_PATH } from './system.ts';

/**
 * A shell prelude. It ignores signals, because one that a supervisor sends to every process would end bubblewrap and
 * the task with it. It also sets the OOM score before anything forks; the sandbox cannot lower it.
 */
const PRELUDE = `trap '' TERM INT HUP; echo 1000 >/proc/self/oom_score_adj; exec "$@"`;
/** A range of user ids that neither accounts nor containers are given. */
const UNUSED_IDS = [0x7000_0000, 0x7f00_0000] as const;
const MAX_OPEN_FILES = 1024;
const BYTECODE = '/.bytecode';

/**
 * Finds a mount source that has vanished or been replaced by a symbolic link since discovery. bubblewrap would follow
 * the link.
 */
export function findSwappedMount({ mounts }: Sandbox): string | undefined {
  return mounts
    .flatMap((mount) => ('from' in mount ? mount.from : []))
    .find((from) => orElse(() => realpathSync.native(from), '') !== from);
}

export function sandboxLaunch(setup: ChildSetup, sandbox: Sandbox): Launch {
  const { system, input, output, maxProcesses } = sandbox;
  const env = { PATH: SANDBOX_PATH, HOME: SCRATCH, TMPDIR: SCRATCH, LANG: 'C.UTF-8', ...sandbox.env };
  const identity = identityOf(sandbox);
  const options = [
    ...['--die-with-parent', '--new-session', '--unshare-pid', '--unshare-ipc', '--unshare-cgroup-try'],
    ...['--unshare-uts', '--hostname', 'sandbox', '--seccomp', `${REPORTS_FD + 2}`],
    ...(sandbox.network ? [] : ['--unshare-net']),
    ...identity.options,
    ...['--ro-bind-try', bytecodePath(setup), BYTECODE],
    ...filesystemOf(sandbox),
    ...['--chdir', SCRATCH, '--clearenv'],
    ...Object.entries(env).flatMap((variable) => ['--setenv', ...variable]),
  ];
  return {
    command: [
      // The options go through a pipe, since any user can read a command line.
      ...['/bin/sh', '-c', PRELUDE, 'sh', system.bwrap, '--args', `${REPORTS_FD + 1}`, '--'],
      ...identity.command,
      ...[system.prlimit, `--nproc=${maxProcesses}`, `--nofile=${MAX_OPEN_FILES}`, '--core=0'],
      ...nodeCommand(setup, {
        folder: SCRATCH,
        bytecode: BYTECODE,
        sandbox: { input: input && INPUT, output: output?.at },
      }),
    ],
    cwd: '/',
    env: {},
    inputs: [Buffer.from(`${options.join('\0')}\0`), system.filter],
  };
}

/**
 * Chooses the sandbox's user. If the worker is root, a user namespace would leave the sandbox as the machine's root,
 * which owns the devices and has no process limit. It then runs as a random unused user instead.
 */
function identityOf({ system, actsAsOwner, mounts }: Sandbox): { options: string[]; command: string[] } {
  if (!system.setpriv) return { options: ['--unshare-user', '--cap-drop', 'ALL'], command: [] };
  const id = randomInt(...UNUSED_IDS);
  const needed = ['SETUID', 'SETGID', 'SETPCAP', 'DAC_OVERRIDE', 'FOWNER'];
  // What earlier attempts have written belongs to other users.
  const writes = mounts.some(({ kind }) => kind === 'write');
  const kept = `-all${actsAsOwner ? ',+dac_override' : ''}${writes ? ',+fowner' : ''}`;
  return {
    options: ['--cap-drop', 'ALL', ...needed.flatMap((name) => ['--cap-add', `CAP_${name}`])],
    command: [
      ...[system.setpriv, `--reuid=${id}`, `--regid=${id}`, '--clear-groups'],
      ...['inh-caps', 'ambient-caps', 'bounding-set'].map((set) => `--${set}=${kept}`),
      // Otherwise access(2) would deny what open(2) allows.
      ...(actsAsOwner ? ['--securebits=+no_setuid_fixup'] : []),
    ],
  };
}

function filesystemOf({ system, mounts, network, tmpSize, input, output }: Sandbox): string[] {
  const capped = (at: string) => ['--perms', '0777', '--size', `${tmpSize}`, '--tmpfs', at];
  const hidden = mounts.filter(({ kind }) => kind === 'hide').map(({ at }) => at);
  const shown = [...system.paths, ...(network ? NETWORK_SETTINGS.filter(existsSync) : [])];
  const usesTmp = [...mounts.map(({ at }) => at), ...shown].some((path) => `${path}/`.startsWith('/tmp/'));
  return [
    ...system.links.flatMap(({ to, at }) => ['--symlink', to, at]),
    ...shown.flatMap((path) => optionsOf({ kind: 'read', from: path, at: path })),
    ...['--proc', '/proc', '--dev', '/dev'],
    ...capped(SCRATCH),
    ...(usesTmp ? [] : ['--symlink', SCRATCH, '/tmp']),
    // Mount outer folders first, or they would cover the mounts inside them.
    ...mounts.toSorted((a, b) => a.at.length - b.at.length).flatMap(optionsOf),
    ...(input ? optionsOf({ kind: 'read', from: input, at: INPUT }) : []),
    ...(output ? capped(output.at) : []),
    // These would otherwise be writable, and all except /proc hold files in memory with no size limit.
    ...['/', '/dev', '/proc', ...hidden].flatMap((path) => ['--remount-ro', path]),
  ];
}

function optionsOf(mount: Mount): string[] {
  // The folders that bubblewrap makes on its own to hold a mount are closed to other users.
  const parent = ['--dir', dirname(mount.at)];
  if (mount.kind === 'hide') return [...parent, '--tmpfs', mount.at];
  return [...parent, mount.kind === 'read' ? '--ro-bind' : '--bind', mount.from, mount.at];
}
