import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { scratchFolder } from '../../lib/local/janitor.js';
import { lambda, resource, stack } from './templates.js';

const app = stack({
  Cluster: resource('RDS::DBCluster', { Engine: 'aurora-postgresql', MasterUsername: 'postgres' }),
  ...lambda(
    'Spinner',
    `console.log('spinning'); await new Promise(setImmediate); for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);`,
  ),
});

/** Nothing for a process that has just gone. */
function tryTo<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
const read = (path: string) => tryTo(() => readFileSync(path, 'utf8')) ?? '';
const family = (pid: number): number[] => [
  pid,
  ...read(`/proc/${pid}/task/${pid}/children`).split(' ').filter(Boolean).map(Number).flatMap(family),
];
const isRunning = (pid: number) => /^State:\s+[^ZX\s]/m.test(read(`/proc/${pid}/status`));

/** The addresses, in the kernel's hexadecimal, at which these processes listen. */
function listeningAddresses(pids: number[]): string[] {
  const open = pids.flatMap((pid) =>
    (tryTo(() => readdirSync(`/proc/${pid}/fd`)) ?? []).map((fd) => tryTo(() => readlinkSync(`/proc/${pid}/fd/${fd}`))),
  );
  return (read('/proc/net/tcp') + read('/proc/net/tcp6'))
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter((columns) => columns[3] === '0A' && open.includes(`socket:[${columns[9]}]`))
    .map((columns) => columns[1].split(':')[0]);
}

test.runIf(process.platform === 'linux').concurrent.for([
  ['Ctrl-C', (runner) => process.kill(-runner.pid, 'SIGINT')],
  ['an uncaught error', (runner) => runner.stdin.write('\n')],
  ['SIGKILL', (runner) => runner.kill('SIGKILL')],
] as const)(
  'a runner listens only on loopback, and %s leaves no process or folder',
  async ([, end], { onTestFinished }) => {
    const temporary = scratchFolder('leftovers');
    chmodSync(temporary.path, 0o755);
    const runner = spawn(process.execPath, ['--import', 'tsx', 'test/local/fixtures/linger.ts', app], {
      detached: true,
      env: { ...process.env, TMPDIR: temporary.path },
    });
    onTestFinished(() => void [runner.kill('SIGKILL'), temporary.remove()]);
    await once(runner.stdout, 'data');
    const pids = family(runner.pid);
    const folders = () => readdirSync(temporary.path).filter((name) => !name.startsWith('tsx-'));
    expect(pids.map((pid) => read(`/proc/${pid}/comm`).trim())).toContain('postgres');
    expect(folders()).toHaveLength(2);
    expect([...new Set(listeningAddresses(pids))]).toEqual(['0100007F']);

    end(runner);
    await vi.waitFor(() => expect([pids.filter(isRunning), folders()]).toEqual([[], []]), { timeout: 40_000 });
  },
);
