import { randomInt } from 'node:crypto';
import { existsSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { REPORTS_FD } from '../../child/protocol.ts';
import { MB } from '../../job/options/size.ts';
import { SCRIPTS } from '../../job/runtime/load-script.ts';
import { orElse } from '../../util/or-else.ts';
import { isWithin } from '../../util/paths.ts';
import { bytecodePath, type Launch, nodeCommand } from '../process/launch.ts';
import { ownFile } from '../process/release.ts';
import type { ChildSetup } from '../types.ts';
import { proxyVariables } from './network/variables.ts';
import { INPUT, type Mount, type Sandbox, SCRATCH, SHARED_MEMORY } from './sandbox.ts';
import { CERTIFICATES, RESOLVER_SETTINGS, SANDBOX_PATH } from './system.ts';

/**
 * A shell prelude. It ignores signals, because one that a supervisor sends to every process would end bubblewrap and
 * the task with it. It also sets the OOM score before anything forks; the sandbox cannot lower it.
 */
const PRELUDE = `trap '' TERM INT HUP; echo 1000 >/proc/self/oom_score_adj; exec "$@"`;
/** A range of user ids that neither accounts nor containers are given. */
const UNUSED_IDS = [0x7000_0000, 0x7f00_0000] as const;
const MAX_OPEN_FILES = 1024;
const MAX_SHARED_MEMORY = 64 * MB;
/** A script is there only while it loads. */
const MAX_SCRIPTS = 32 * MB;
const BYTECODE = '/.bytecode';
/** A link to the worker's Node, in the first folder on the sandbox's PATH. */
const NODE = '/.node/bin/node';
/** What /proc would tell of the machine that no program needs. A kernel's command line can hold a secret. */
const PRIVATE_PROC = ['/proc/cmdline', '/proc/kallsyms', '/proc/keys'].filter(existsSync);
/** The descriptors from which bubblewrap reads. */
const [OPTIONS_FD, FILTER_FD, FIRST_FILE_FD] = [REPORTS_FD + 1, REPORTS_FD + 2, REPORTS_FD + 3];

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
  const { system, input, output, maxProcesses, network } = sandbox;
  const identity = identityOf(sandbox);
  const files = Object.entries({
    '/etc/passwd': `sandbox:x:${identity.uid}:${identity.gid}::${SCRATCH}:/bin/sh\n`,
    '/etc/group': `sandbox:x:${identity.gid}:\n`,
    ...(network !== true && { '/etc/hosts': '127.0.0.1 localhost sandbox\n::1 localhost\n' }),
  }).filter(([path]) => !isCovered(path, sandbox.mounts));
  const isProxied = Array.isArray(network);
  const env = {
    ...{ PATH: `${dirname(NODE)}:${SANDBOX_PATH}`, HOME: SCRATCH, TMPDIR: SCRATCH, LANG: 'C.UTF-8' },
    ...sandbox.env,
    ...(isProxied && proxyVariables(network, sandbox.env)),
    // Node takes this one out of its environment.
    ...(isProxied && { NODE_CHANNEL_FD: `${FIRST_FILE_FD + files.length}` }),
  };
  const options = [
    ...['--die-with-parent', '--new-session', '--unshare-pid', '--unshare-ipc', '--unshare-cgroup-try'],
    ...['--unshare-uts', '--hostname', 'sandbox', '--seccomp', `${FILTER_FD}`],
    ...(network === true ? [] : ['--unshare-net']),
    ...identity.options,
    ...['--ro-bind-try', bytecodePath(setup), BYTECODE, '--dir', '/etc'],
    ...files.flatMap(([path], i) => ['--perms', '0644', '--file', `${FIRST_FILE_FD + i}`, path]),
    ...filesystemOf(sandbox),
    ...['--chdir', SCRATCH, '--clearenv'],
    ...Object.entries(env).flatMap((variable) => ['--setenv', ...variable]),
  ];
  const argument = { folder: SCRATCH, bytecode: BYTECODE, sandbox: { input: input && INPUT, output: output?.at } };
  return {
    command: [
      // The options go through a pipe, since any user can read a command line.
      ...['/bin/sh', '-c', PRELUDE, 'sh', system.bwrap, '--args', `${OPTIONS_FD}`, '--'],
      ...identity.command,
      ...[system.prlimit, `--nproc=${maxProcesses}`, `--nofile=${MAX_OPEN_FILES}`, '--core=0'],
      // With these at zero, nothing can raise its own priority.
      ...['--nice=0', '--rtprio=0'],
      ...nodeCommand(setup, argument, [
        // Each thread costs time whenever a sandbox starts, stops or continues.
        '--v8-pool-size=1',
        ...(isProxied ? ['--require', ownFile('child/network/hand-over.cjs')] : []),
      ]),
    ],
    cwd: '/',
    env: {},
    inputs: [Buffer.from(`${options.join('\0')}\0`), system.filter, ...files.map(([, text]) => Buffer.from(text))],
    sendsListener: isProxied,
  };
}

/**
 * Chooses the sandbox's user. If the worker is root, a user namespace would leave the sandbox as the machine's root,
 * which owns the devices and has no process limit. It then runs as a random unused user instead.
 */
function identityOf({ system, actsAsOwner, mounts }: Sandbox) {
  if (!system.setpriv)
    return {
      uid: process.getuid?.(),
      gid: process.getgid?.(),
      options: ['--unshare-user', '--cap-drop', 'ALL'],
      command: [],
    };
  const id = randomInt(...UNUSED_IDS);
  const needed = ['SETUID', 'SETGID', 'SETPCAP', 'DAC_OVERRIDE', 'FOWNER'];
  // What earlier attempts have written belongs to other users.
  const writes = mounts.some(({ kind }) => kind === 'write');
  const kept = `-all${actsAsOwner ? ',+dac_override' : ''}${writes ? ',+fowner' : ''}`;
  return {
    uid: id,
    gid: id,
    options: ['--cap-drop', 'ALL', ...needed.flatMap((name) => ['--cap-add', `CAP_${name}`])],
    command: [
      ...[system.setpriv, `--reuid=${id}`, `--regid=${id}`, '--clear-groups'],
      ...['inh-caps', 'ambient-caps', 'bounding-set'].map((set) => `--${set}=${kept}`),
      // Otherwise access(2) would deny what open(2) allows.
      ...(actsAsOwner ? ['--securebits=+no_setuid_fixup'] : []),
    ],
  };
}

/** The folders that a sandbox can write, with the size of each. They are held in memory. */
export function ownFoldersOf({ tmpSize, output, packageFolders }: Sandbox): [at: string, size: number][] {
  return [
    [SCRATCH, tmpSize],
    [SHARED_MEMORY, Math.min(tmpSize, MAX_SHARED_MEMORY)],
    [scriptsAt(packageFolders.length), MAX_SCRIPTS],
    ...(output ? [[output.at, tmpSize] as [string, number]] : []),
  ];
}

/** Node looks for packages in each folder above a script, so each of the project's `node_modules` gets one level. */
function scriptsAt(depth: number): string {
  return `/.scripts${'/_'.repeat(depth)}`;
}

function filesystemOf(sandbox: Sandbox): string[] {
  const { system, network, input, packageFolders } = sandbox;
  const shown = [
    ...system.paths,
    ...[...(network ? CERTIFICATES : []), ...(network === true ? RESOLVER_SETTINGS : [])].filter(existsSync),
  ];
  const mounts: Mount[] = [
    ...system.links.map((link) => ({ kind: 'link' as const, ...link })),
    ...shown.map((path) => ({ kind: 'read' as const, from: path, at: path })),
    ...system.hidden.map((at) => ({ kind: 'hide' as const, at })),
    { kind: 'link', to: process.execPath, at: NODE },
    { kind: 'link', to: scriptsAt(packageFolders.length), at: SCRIPTS },
    ...packageFolders.toReversed().map((to, i) => ({ kind: 'link' as const, to, at: `${scriptsAt(i)}/node_modules` })),
  ];
  // Mount outer folders first, or they would cover the mounts inside them.
  const granted = sandbox.mounts
    .filter(({ kind, at }) => kind !== 'link' || !isCovered(at, sandbox.mounts))
    .toSorted((a, b) => a.at.length - b.at.length);
  const hidden = [...mounts, ...granted].filter(({ kind }) => kind === 'hide').map(({ at }) => at);
  const usesTmp = [...mounts, ...granted].some(({ at }) => isWithin('/tmp', at));
  return [
    ...mounts.flatMap(optionsOf),
    ...['--proc', '/proc', '--dev', '/dev'],
    ...PRIVATE_PROC.flatMap((at) => ['--ro-bind', '/dev/null', at]),
    ...ownFoldersOf(sandbox).flatMap(([at, size]) => [
      ...['--dir', dirname(at)],
      ...['--perms', '0777', '--size', `${size}`, '--tmpfs', at],
    ]),
    ...(usesTmp ? [] : ['--symlink', SCRATCH, '/tmp']),
    ...granted.flatMap(optionsOf),
    ...(input ? optionsOf({ kind: 'read', from: input, at: INPUT }) : []),
    // These would otherwise be writable, and all except /proc hold files in memory with no size limit.
    ...['/', '/dev', '/proc', ...hidden].flatMap((path) => ['--remount-ro', path]),
  ];
}

/** Whether one of the mounts shows the machine's own file at `path`. */
function isCovered(path: string, mounts: Mount[]): boolean {
  return mounts.some((mount) => 'from' in mount && isWithin(mount.at, path));
}

function optionsOf(mount: Mount): string[] {
  // The folders that bubblewrap makes on its own to hold a mount are closed to other users.
  const parent = ['--dir', dirname(mount.at)];
  if (mount.kind === 'hide') return [...parent, '--tmpfs', mount.at];
  if (mount.kind === 'link') return [...parent, '--symlink', mount.to, mount.at];
  return [...parent, mount.kind === 'read' ? '--ro-bind' : '--bind', mount.from, mount.at];
}
