import assert from 'node:assert/strict';
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { execa } from 'execa';
import { needsProgram } from '../../support/needs.ts';
import { CLI } from '../../support/project.ts';
import { needsSandbox, tenantProject } from './tenant.ts';

test(
  'real programs run with no grants',
  needsProgram('bwrap', 'convert', 'gs', 'ffmpeg', 'python3', 'gcc', 'javac'),
  async (t) => {
    const app = tenantProject(t);
    await app.worker();
    const run = (line, files = {}) =>
      app.outcome('for (const file of Object.entries(given.files)) fs.writeFileSync(...file); return sh(given.line)', {
        given: { line, files },
      });

    await t.test("ImageMagick, under the machine's policy", async () => {
      assert.equal(
        await run('convert -size 8x6 xc:red a.png && convert a.png -resize 50% b.jpg && identify -format %wx%h b.jpg'),
        '4x3',
      );
      const policy = 'convert -list policy';
      assert.equal(await run(policy), (await execa('sh', ['-c', policy])).stdout.trim());
      app.write('in.ps', '%!PS\n0 0 9 9 rectfill showpage\n');
      const line = 'convert in.ps out.png 2>&1 | grep -c "security policy" || true';
      const { stdout } = await execa('sh', ['-c', line], { cwd: app.folder });
      assert.equal(await run(line, { 'in.ps': readFileSync(app.path('in.ps'), 'utf8') }), stdout);
    });

    await t.test('ffmpeg', async () => {
      const line =
        'ffmpeg -v error -f lavfi -i testsrc=d=0.2:s=64x48 a.mp4 && ffprobe -v error -show_entries stream=width -of csv=p=0 a.mp4';
      assert.equal(await run(line), '64');
    });

    await t.test('Python, with a pool of processes, a user, localhost and a new session', async () => {
      const script = `import getpass, multiprocessing, socket, subprocess
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]), getpass.getuser(), socket.gethostbyname('localhost'))
subprocess.run(['true'], start_new_session=True, check=True)`;
      assert.equal(await run('python3 a.py', { 'a.py': script }), '[1, 2] sandbox 127.0.0.1');
    });

    await t.test('gcc', async () => {
      assert.equal(await run('gcc a.c && ./a.out', { 'a.c': '#include <stdio.h>\nint main() { puts("C"); }' }), 'C');
    });

    await t.test('Java', async () => {
      const source =
        'class A { public static void main(String[] a) { System.out.println(java.util.UUID.randomUUID().version()); } }';
      assert.equal(await run('javac A.java && java A', { 'A.java': source }), '4');
    });

    await t.test("the worker's own Node", async () => {
      assert.equal(await run('node -p process.execPath'), process.execPath);
      assert.equal(await app.outcome('return os.userInfo().username'), 'sandbox');
    });

    await t.test("none of the machine's accounts, keys or other settings is shown", async () => {
      assert.equal(await run('cut -d: -f1 /etc/passwd /etc/group'), 'sandbox\nsandbox');
      const secret =
        /shadow|ssh|ssl\/private|environment|machine-id|npmrc|pip\.conf|postgresql|jmxremote|apikeys|resolv\.conf/;
      assert.deepEqual(
        (await run('find /etc ! -type l ! -type d')).split('\n').filter((file) => secret.test(file)),
        [],
      );
      assert.equal(await run('cat /proc/cmdline 2>/dev/null || true'), '');
    });
  },
);

test(
  'a bubblewrap that is too old, or that AppArmor holds back, is reported with the remedy',
  needsSandbox,
  async (t) => {
    for (const [says, remedy] of [
      ['Unknown option --size', /bubblewrap 0\.7 or later/],
      ['setting up uid map: Permission denied', /AppArmor/],
    ]) {
      const app = tenantProject(t);
      app.write('runners/untrusted/typed.ts', 'export default (): number => 1;');
      app.write('bin/bwrap', `#!/bin/sh\necho "bwrap: ${says}" >&2; exit 1`);
      chmodSync(app.path('bin/bwrap'), 0o755);
      const { stdout } = await app.node([CLI, 'start', '--once'], { env: { PATH: app.path('bin') } });
      for (const file of ['a.js', 'typed.ts'])
        assert.match(
          stdout.split('\n').find((line) => line.includes(`${file} does not load`)),
          remedy,
        );
    }
  },
);

test("files and sockets, which take the kernel's memory, are capped", needsSandbox, async (t) => {
  const app = tenantProject(t, ['a', 'small']);
  await app.worker({ sandbox: { 'untrusted/small': { tmpSize: '1MB', output: app.path('out') } } });
  const files = "for (let i = 0; i < given; i++) fs.writeFileSync(ctx.tmpDir + '/' + i, ''); return 'made'";
  assert.match(await app.outcome(files, { given: 250_000 }), /OutOfMemoryError.*over 65,536 files in \/scratch/);
  assert.equal(await app.outcome(files, { task: 'small', given: 250 }), 'made');
  assert.match(
    await app.outcome(`fs.writeFileSync('/output/x', ''); ${files}`, { task: 'small', given: 260 }),
    /over 256 files/,
  );
  assert.equal(existsSync(app.path('out/x')), false);
  const sockets = "for (let i = 0; i < 950; i++) net.createServer().listen('\\0' + i); await sleep(1e6)";
  assert.match(await app.outcome(sockets), /OutOfMemoryError.*sockets/);
});
