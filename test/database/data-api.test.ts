import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { CommitUnknownError, connect, TransactionAbortedError } from '../../lib/index.js';
import { aws } from '../support/aws.js';
import { openDatabase } from '../support/drivers.js';
import { newDatabase, uniqueName } from '../support/postgres.js';

let url: string;
let db;
beforeAll(async () => {
  url = await newDatabase();
  db = openDatabase('data-api', url);
  await db.query('CREATE TABLE notes (note text)');
});

const add = (tx, note: string) => tx.query('INSERT INTO notes VALUES (CAST($1 AS text))', [note]);
const copies = async (note: string) =>
  (await db.query('SELECT 1 FROM notes WHERE note = CAST($1 AS text)', [note])).rowCount;
const inject = (operation: string, fault) => aws.faults.inject({ operation, times: 1, ...fault });

test.each([
  ['resuming', { kind: 'error', error: 'DatabaseResumingException', status: 400 }],
  ['throttling', { kind: 'throttle' }],
])('a statement waits while the cluster is %s, and then runs once', async (_, effect) => {
  const note = uniqueName('note');
  const fault = inject('ExecuteStatement', { ...effect, times: 3 });
  await add(db, note);
  expect([fault.hits, await copies(note)]).toEqual([3, 1]);
});

test('a statement whose answer is lost is not sent again', async () => {
  const note = uniqueName('note');
  inject('ExecuteStatement', { kind: 'lose-answer' });
  await expect(add(db, note)).rejects.toThrow();
  expect(await copies(note)).toBe(1);
});

test('a transaction in which an answer was lost is rolled back, even if the error was caught', async () => {
  const note = uniqueName('note');
  inject('ExecuteStatement', { kind: 'lose-answer' });
  await expect(db.transaction((tx) => add(tx, note).catch(() => {}))).rejects.toThrow(TransactionAbortedError);
  expect(await copies(note)).toBe(0);
});

test('a commit whose answer is lost is reported as unknown', async () => {
  const note = uniqueName('note');
  inject('CommitTransaction', { kind: 'lose-answer' });
  await expect(db.transaction((tx) => add(tx, note))).rejects.toThrow(CommitUnknownError);
  expect(await copies(note)).toBe(1);
});

test('a transaction begins in spite of a cut connection', async () => {
  const note = uniqueName('note');
  const fault = inject('BeginTransaction', { kind: 'lose-answer' });
  await db.transaction((tx) => add(tx, note));
  expect([fault.hits, await copies(note)]).toEqual([1, 1]);
});

test('a transaction that expired is not reported as committed', async () => {
  const note = uniqueName('note');
  const work = (tx) => add(tx, note).then(() => aws.dataApi.transactions.abortAll());
  await expect(db.transaction(work)).rejects.toMatchObject({ name: 'TransactionNotFoundException' });
  expect(await copies(note)).toBe(0);
});

test('a statement outside a transaction does not wait for that transaction to end', async () => {
  const narrow = openDatabase('data-api', url, { maxConnections: 1 });
  expect((await narrow.transaction(() => narrow.query('SELECT 1 AS one'))).rows).toEqual([{ one: 1 }]);
});

test('a parameter that the Data API cannot carry is refused by its number', async () => {
  await expect(db.query('SELECT $1::text, $2::text[]', ['a', ['b']])).rejects.toThrow('Parameter $2 must be a string');
});

test('a Data API that is off is reported with the command that turns it on', async () => {
  const target = aws.dataApi.serve(url);
  aws.dataApi.addCluster({ arn: target.clusterArn, host: '127.0.0.1', port: 1, dataApiEnabled: false });
  await expect(connect(target).query('SELECT 1')).rejects.toThrow(
    `aws rds enable-http-endpoint --resource-arn ${target.clusterArn}`,
  );
});

test('missing credentials are named as the cause', async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of Object.keys(process.env)) {
    if (/^AWS_(ACCESS|SECRET|SESSION|PROFILE|CONTAINER|WEB_IDENTITY)/.test(name)) vi.stubEnv(name, undefined);
  }
  vi.stubEnv('AWS_CONFIG_FILE', '/dev/null');
  vi.stubEnv('AWS_SHARED_CREDENTIALS_FILE', '/dev/null');
  vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true');
  await expect(openDatabase('data-api', url).query('SELECT 1')).rejects.toThrow('No AWS credentials were found');
});
