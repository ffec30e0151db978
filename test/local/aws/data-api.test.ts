import { RDSData } from '@aws-sdk/client-rds-data';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { aws } from '../../support/aws.js';
import { asSuperuser, newDatabase, openClient, uniqueName } from '../../support/postgres.js';
import { refusal } from './contracts/contract.js';

const client = new RDSData({ maxAttempts: 1 });
let url: string;
let signIn: { resourceArn: string; secretArn: string; database: string };

const run = (sql: string, more = {}) => client.executeStatement({ ...signIn, sql, ...more });
const firstRow = async (sql: string, more = {}) => (await run(sql, more)).records[0];
const scalar = async (sql: string, more = {}) => Object.values((await firstRow(sql, more))[0])[0];
const begin = async () => ({ transactionId: (await client.beginTransaction(signIn)).transactionId });
const commit = (tx) => client.commitTransaction({ ...signIn, ...tx });
const add = (note: string, more = {}) => run(`INSERT INTO notes VALUES ('${note}')`, more);
const exists = (note: string) => scalar(`SELECT EXISTS (SELECT FROM notes WHERE note = '${note}')`);

/** Runs a statement that adds the note once `unblock` is called. Resolves when it is waiting. */
async function blocked(note: string, more = {}) {
  const blocker = await openClient(url);
  await blocker.query('SELECT pg_advisory_lock(1)');
  const outcome = refusal(run(`INSERT INTO notes SELECT '${note}' FROM pg_advisory_xact_lock(1)`, more));
  await vi.waitFor(async () => {
    const waiting = 'SELECT FROM pg_stat_activity WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))';
    expect((await blocker.query(waiting)).rowCount).toBe(1);
  }, 30_000);
  return { outcome, unblock: () => blocker.query('SELECT pg_advisory_unlock(1)') };
}

beforeAll(async () => {
  url = await newDatabase();
  const { clusterArn, secretArn, database } = aws.dataApi.serve(url);
  signIn = { resourceArn: clusterArn, secretArn, database };
  await run('CREATE TABLE notes (note text PRIMARY KEY)');
});

describe('parameters', () => {
  test.each([
    ['text', { value: { stringValue: '1' } }],
    ['bigint', { value: { longValue: 1 } }],
    ['double precision', { value: { doubleValue: 1.5 } }],
    ['boolean', { value: { booleanValue: false } }],
    ['bytea', { value: { blobValue: Buffer.from('a') } }],
    ['json', { value: { stringValue: '{}' }, typeHint: 'JSON' }],
    ['numeric', { value: { stringValue: '1.5' }, typeHint: 'DECIMAL' }],
  ])('a value binds as %s, whatever the statement wants', async (type, parameter) => {
    expect(await scalar('SELECT pg_typeof(:p)::text', { parameters: [{ name: 'p', ...parameter }] })).toBe(type);
  });

  test('a colon in a string, a name, a comment or a cast is no parameter', async () => {
    const sql = `SELECT ':a' || E'\\':b' || :p::text AS ":c" /* :d */ -- :e`;
    expect(await scalar(sql, { parameters: [{ name: 'p', value: { longValue: 1 } }] })).toBe(":a':b1");
  });

  test.each([
    ['a missing parameter', 'SELECT :p', {}],
    ['a colon and a word in a dollar-quoted body', 'SELECT $$ :word $$', {}],
    ['an array', 'SELECT :p', { parameters: [{ name: 'p', value: { arrayValue: { longValues: [1] } } }] }],
    ['a second statement', 'SELECT 1; SELECT 2', {}],
    ['a schema', 'SELECT 1', { schema: 'public' }],
    ['SQL over 64 KB', `SELECT '${'x'.repeat(65_536)}'`, {}],
  ])('%s is refused', async (_, sql, more) => {
    expect(await refusal(run(sql, more))).toBe('ValidationException');
  });

  test('a request over 4 MiB is refused', async () => {
    const sized = (bytes: number) => ({ parameters: [{ name: 'p', value: { stringValue: 'x'.repeat(bytes) } }] });
    expect(await scalar('SELECT length(:p)', sized(4_000_000))).toBe(4_000_000);
    await expect(run('SELECT length(:p)', sized(4 * 1024 * 1024))).rejects.toThrow('4 MiB');
  });

  test('a batch runs once for each set, and outside a transaction keeps what came before a failure', async () => {
    const batch = (...notes: string[]) =>
      client.batchExecuteStatement({
        ...signIn,
        sql: 'INSERT INTO notes VALUES (:note)',
        parameterSets: notes.map((stringValue) => [{ name: 'note', value: { stringValue } }]),
      });
    expect((await batch('one', 'two')).updateResults).toHaveLength(2);
    expect(await refusal(batch('three', 'one', 'four'))).toBe('DatabaseErrorException');
    expect([await exists('three'), await exists('four')]).toEqual([true, false]);
  });
});

describe('results', () => {
  test('values come back in the lossy forms of the Data API', async () => {
    const sql = `SELECT 9007199254740993, 1.50, timestamptz '2027-01-02 03:04:05+01', jsonb '{"a": 1}', NULL, ARRAY[1, 2]`;
    expect(await firstRow(sql)).toEqual([
      { longValue: 9007199254740992 },
      { stringValue: '1.50' },
      { stringValue: '2027-01-02 02:04:05' },
      { stringValue: '{"a":1}' },
      { isNull: true },
      { arrayValue: { longValues: [1, 2] } },
    ]);
    expect(await scalar(sql, { resultSetOptions: { longReturnType: 'STRING' } })).toBe('9007199254740993');
  });

  test.each([
    "interval '1 day'",
    `'a'::"char"`,
    "'text'::regtype",
    'pg_sleep(0)',
    "'0/0'::pg_lsn",
    "'1'::xid8",
    "'{{1}}'::int[]",
  ])('the type of %s is unsupported', async (expression) =>
    expect(await refusal(run(`SELECT ${expression}`))).toBe('UnsupportedResultException'),
  );

  test('a row holds 64 KB, escapes included, and a reply 1 MiB', async () => {
    expect((await run(`SELECT repeat('x', 65000) FROM generate_series(1, 16)`)).records).toHaveLength(16);
    await expect(run(`SELECT repeat('x', 65000) FROM generate_series(1, 17)`)).rejects.toThrow('1 MB');
    await expect(run(`SELECT repeat('"', 33000)`)).rejects.toThrow('64 KB');
  });

  test('a refused result leaves its write standing', async () => {
    await expect(run(`INSERT INTO notes VALUES ('unread') RETURNING repeat('x', 70000)`)).rejects.toThrow('64 KB');
    expect(await exists('unread')).toBe(true);
  });

  test('only a SELECT is formatted as JSON', async () => {
    const options = { formatRecordsAs: 'JSON', includeResultMetadata: true };
    expect((await run(`SELECT 1 AS a, 'b' AS b`, options)).formattedRecords).toBe('[{"a":1,"b":"b"}]');
    expect(await run(`INSERT INTO notes VALUES ('returned') RETURNING note`, options)).toMatchObject({
      records: [[{ stringValue: 'returned' }]],
      columnMetadata: [{ label: 'note', typeName: 'text' }],
      numberOfRecordsUpdated: 1,
    });
  });

  test("a database error's code is only at the end of its message", async () => {
    await add('twice');
    await expect(add('twice')).rejects.toThrow(/^ERROR: duplicate key.*; SQLState: 23505$/s);
  });
});

describe('transactions', () => {
  test('a write is seen after its commit, never after a rollback, and the id then is unknown', async () => {
    const [kept, undone] = [await begin(), await begin()];
    await add('kept', kept);
    await add('undone', undone);
    expect(await exists('kept')).toBe(false);
    await commit(kept);
    await client.rollbackTransaction({ ...signIn, ...undone });
    expect([await exists('kept'), await exists('undone')]).toEqual([true, false]);
    expect(await refusal(commit(kept))).toBe('TransactionNotFoundException');
  });

  test('committing an aborted transaction claims success and saves nothing', async () => {
    const tx = await begin();
    await add('aborted', tx);
    await refusal(run('SELECT 1 / 0', tx));
    expect((await commit(tx)).transactionStatus).toBe('Transaction Committed');
    expect(await exists('aborted')).toBe(false);
  });

  test('an empty id autocommits', async () => {
    await add('autocommitted', { transactionId: '' });
    expect(await exists('autocommitted')).toBe(true);
  });

  test('a call that overlaps another fails at once', async () => {
    const tx = await begin();
    const { outcome, unblock } = await blocked('first', tx);
    await expect(commit(tx)).rejects.toThrow('still running');
    await unblock();
    expect(await outcome).toBe('no error');
    await commit(tx);
  });

  test('a transaction is rolled back after three idle minutes', async () => {
    const tx = await begin();
    for (const note of ['idle', 'idler']) {
      aws.clock.advance(120_000);
      await add(note, tx);
    }
    aws.clock.advance(180_000);
    expect(await refusal(commit(tx))).toBe('TransactionNotFoundException');
    await add('idle');
  });
});

describe('sessions', () => {
  test('a statement is cancelled after 45 seconds', async () => {
    const { outcome, unblock } = await blocked('cancelled');
    aws.clock.advance(45_000);
    expect(await outcome).toBe('StatementTimeoutException');
    await unblock();
    expect(await exists('cancelled')).toBe(false);
  });

  test('a statement that may continue times out and still takes effect', async () => {
    const { outcome, unblock } = await blocked('continued', { continueAfterTimeout: true });
    aws.clock.advance(45_000);
    expect(await outcome).toBe('StatementTimeoutException');
    await unblock();
    await vi.waitFor(async () => expect(await exists('continued')).toBe(true), 30_000);
  });

  test('no setting, lock, temporary table or bare BEGIN outlasts its call', async () => {
    await run(`SET application_name = 'remembered'`);
    expect(await scalar('SHOW application_name')).not.toBe('remembered');
    await run('SELECT pg_try_advisory_lock(2)');
    expect((await (await openClient(url)).query('SELECT pg_try_advisory_lock(2) AS free')).rows[0].free).toBe(true);
    await run('CREATE TEMPORARY TABLE scratch ()');
    await expect(run('TABLE scratch')).rejects.toThrow('42P01');
    await run('BEGIN');
    await add('after begin');
    await run('ROLLBACK');
    expect(await exists('after begin')).toBe(true);
  });

  test("a call has the privileges and the current password of its secret's user", async () => {
    const username = uniqueName('reader');
    await run(`CREATE ROLE ${username} LOGIN PASSWORD 'right'`);
    const secret = aws.secrets.create(username, { username, password: 'wrong' });
    await expect(run('SELECT 1', { secretArn: secret.arn })).rejects.toThrow('28P01');
    secret.put({ username, password: 'right' });
    await expect(run('TABLE notes', { secretArn: secret.arn })).rejects.toThrow('42501');
  });

  test('an unknown cluster and an unknown or malformed secret each have their own error', async () => {
    expect(await refusal(run('SELECT 1', { resourceArn: `${signIn.resourceArn}x` }))).toBe(
      'HttpEndpointNotEnabledException',
    );
    expect(await refusal(run('SELECT 1', { secretArn: `${signIn.secretArn}x` }))).toBe('SecretsErrorException');
    const { arn } = aws.secrets.create('malformed', 'password');
    expect(await refusal(run('SELECT 1', { secretArn: arn }))).toBe('InvalidSecretException');
  });

  test('a cut connection fails its transaction and no later call', async () => {
    const tx = await begin();
    const pid = await scalar('SELECT pg_backend_pid()', tx);
    await (await openClient(asSuperuser(url))).query('SELECT pg_terminate_backend($1, 30000)', [pid]);
    expect(await refusal(commit(tx))).toMatch(/^Database(Unavailable|Error)Exception$/);
    expect(await scalar('SELECT 1')).toBe(1);
  });
});
