import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { withoutPasswords } from '../../lib/cli/text.js';
import { aws, makeQueue, untilArrived } from '../support/aws.js';
import { outbox } from '../support/cli.js';
import { argumentsFor, stackWith, useOperator, WAYS } from '../support/operator.js';
import { newDatabase } from '../support/postgres.js';

const cli = useOperator('--database-url');
const PROGRAM = ['--import', 'tsx', 'bin/outbox.ts'];
const changed = (parts: object) => Object.assign(new URL(cli.url), parts).href;
afterEach(() => vi.unstubAllEnvs());

async function expectRefusal(running: Promise<any>, message: RegExp, code = 1) {
  const result = await running;
  expect(result).toEqual({ code, stdout: '', stderr: expect.stringMatching(message) });
  expect(result.stderr.trimEnd()).not.toMatch(/\n|hunter2/);
}

test('with no database named it says how to name one, and an empty --database-url is not DATABASE_URL', async () => {
  vi.stubEnv('DATABASE_URL', undefined);
  await expectRefusal(outbox('status'), /Give --stack NAME or --database-url URL/);
  vi.stubEnv('DATABASE_URL', cli.url);
  expect((await outbox('status')).code).toBe(0);
  await expectRefusal(outbox('status', '--database-url', ''), /No database is named/);
  await expectRefusal(cli.run('status', '--stack', 'Outbox'), /cannot be used with/, 2);
});

test('a wrong URL gets its cause, and never shows its password', async () => {
  const status = (url: string) => outbox('status', '--database-url', url);
  await expectRefusal(status(changed({ password: 'hunter2' })), /Check the user and password/);
  await expectRefusal(status(changed({ pathname: 'absent' })), /Check the name at the end/);
  await expectRefusal(status('postgres://me:hunter2#/x@127.0.0.1/app'), /percent-encode/);
  await expectRefusal(status('mysql://me:hunter2@127.0.0.1/app'), /Write it as postgres:/);
  await expectRefusal(outbox('status', '--databse-url=postgres://me:hunter2@127.0.0.1/app'), /unknown option/, 2);
});

test('masking passwords leaves an ARN with an e-mail address alone', () => {
  const denied = 'User: arn:aws:sts::123456789012:assumed-role/Admin/ada@example.com is not authorized';
  expect(withoutPasswords(denied)).toBe(denied);
});

test('a wrong stack name, or a stack without an outbox, is named', async () => {
  await expectRefusal(outbox('status', '--stack', 'Outbx'), /There is no stack "Outbx" in us-east-1/);
  await expectRefusal(outbox('status', '--stack', stackWith([])), /has no outbox/);
});

test.each(WAYS)('by %s, migrations that were not run are named, and migrate runs them', async (way) => {
  const target = argumentsFor(way, await newDatabase());
  for (const command of [['status'], ['relay', '--drain'], ['subscribe', 'a', '--queue-url', makeQueue().url]]) {
    await expectRefusal(outbox(...command, ...target), /no outbox schema. Run: outbox migrate/);
  }
  expect(await outbox('doctor', ...target)).toMatchObject({ code: 1, stdout: expect.stringMatching(/outbox migrate/) });
  expect((await outbox('migrate', ...target)).stdout).toMatch(/^Applied \d+ migrations/);
  expect((await outbox('status', ...target)).stdout).toMatch(/There is no subscription/);
});

test('a standard queue, a missing queue and an ARN are refused, and subscribe nothing', async () => {
  const subscribe = (url: string) => cli.run('subscribe', 'orders', '--queue-url', url);
  await expectRefusal(subscribe(aws.sqs.createQueue('standard').url), /standard queue.*Use a FIFO queue/);
  await expectRefusal(subscribe(makeQueue().url.replace('queue_', 'typo_')), /There is no queue/);
  await expectRefusal(subscribe(makeQueue().arn), /is not a queue URL/);
  await expectRefusal(cli.run('subscribe', 'orders'), /--queue-url URL or --event-bus NAME/);
  expect((await cli.json('status')).subscriptions).toEqual([]);
});

test.each(['parked %', 'retry % --all', 'held %', 'dlq list %', 'pause %', 'limit % 5', 'unsubscribe %'])(
  'an unknown subscription gets the known ones from: %s',
  async (line) => {
    await cli.subscribe();
    await expectRefusal(
      cli.run(...line.replace('%', 'order').split(' ')),
      /no subscription "order". Choose from: orders/,
    );
  },
);

test.each([
  ['statsu', /Did you mean status/],
  ['relay --lease 0', /above 0/],
  ['events list --since 2027-02-30', /Give a time/],
  ['events list --limit 1e9', /whole number/],
  ['parked --limit 10001', /most is 10,000/],
  ['retention set 7', /with its unit/],
  ['retention set 7dyas', /with its unit/],
  ['grant app consumer', /Name a subscription/],
])('"outbox %s" ends with 2', (line, message) => expectRefusal(cli.run(...line.split(' ')), message, 2));

test('--region and --profile stand in for their variables', async () => {
  for (const name of ['AWS_REGION', 'AWS_PROFILE']) vi.stubEnv(name, process.env[name]);
  for (const name of ['AWS_CONFIG_FILE', 'AWS_SHARED_CREDENTIALS_FILE']) vi.stubEnv(name, '/dev/null');
  onTestFinished(() => void vi.unstubAllEnvs());
  await expectRefusal(outbox('status', '--stack', 'Typo', '--region', 'eu-north-1'), /no stack "Typo" in eu-north-1/);
  await expectRefusal(outbox('status', '--stack', 'Typo', '--profile', 'absent'), /No AWS credentials were found/);
});

test('the program says so when there are no AWS credentials', async () => {
  const { PATH, AWS_REGION, AWS_ENDPOINT_URL } = process.env;
  const noFiles = { AWS_SHARED_CREDENTIALS_FILE: '/dev/null', AWS_CONFIG_FILE: '/dev/null' };
  const env = { PATH, AWS_REGION, AWS_ENDPOINT_URL, AWS_EC2_METADATA_DISABLED: 'true', ...noFiles };
  const running = promisify(execFile)(process.execPath, [...PROGRAM, 'status', '--stack', 'Outbox'], { env });
  await expectRefusal(
    running.catch(({ code, stdout, stderr }) => ({ code, stdout, stderr })),
    /No AWS credentials were found. Set AWS_PROFILE/,
  );
});

test('the program relays by DATABASE_URL until SIGTERM, and then ends with 0', async ({ onTestFinished }) => {
  const { queue } = await cli.subscribe();
  await cli.write(['a']);
  const env = { ...process.env, DATABASE_URL: cli.url };
  const relay = spawn(process.execPath, [...PROGRAM, 'relay'], { env, stdio: 'ignore' });
  onTestFinished(() => void relay.kill('SIGKILL'));
  await untilArrived(queue, 1);
  relay.kill('SIGTERM');
  expect(await once(relay, 'exit')).toEqual([0, null]);
  expect(await cli.status()).toMatchObject({ pending: 0 });
});
