import { auroraConsumer, connect } from 'aurora-outbox';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { logger } from '../../lib/telemetry/logger.js';
import { DRIVERS } from '../support/drivers.js';
import { newDatabase, openClient } from '../support/postgres.js';
import { auroraStore } from './stores.js';
import { batchOf, record, signal, subscriber } from './subscriber.js';

describe.each(DRIVERS)('over %s', (driver) => {
  let store: Awaited<ReturnType<typeof auroraStore>>;
  beforeAll(async () => {
    store = await auroraStore(driver);
    await store.owner.query('CREATE TABLE stock (id text PRIMARY KEY, count integer CHECK (count >= 0), note text)');
    await store.owner.query('GRANT ALL ON stock TO PUBLIC');
  });

  const followUp = (aggregateId: string) => ({ aggregateType: 'stock', aggregateId, eventType: 'Held', payload: {} });
  const stored = async (id: string) =>
    (await store.owner.query('SELECT headers FROM outbox.events WHERE aggregate_id = $1', [id])).rows;

  test('a follow-up event commits once, with the marker, and carries the trace on', async () => {
    const sub = await subscriber(store);
    const headers = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`, correlationId: 'req-1' };
    sub.handle = async (_, { enqueue }) => {
      await enqueue(followUp('once'));
      if (sub.calls.length === 1) throw new Error('It broke.');
    };
    for (let attempt = 0; attempt < 3; attempt++) await sub.attempt([record('a1', { headers })]);
    expect(await stored('once')).toEqual([{ headers: { ...headers, causationId: 'order:a:1' } }]);
  });

  test('a follow-up event that was not awaited commits or fails with its event', async () => {
    const sub = await subscriber(store);
    sub.handle = ({ aggregateId }, { enqueue }) => void enqueue(followUp(aggregateId === 'a' ? 'unawaited' : ''));
    expect(await sub.attempt(['a1', 'b1'])).toEqual([1]);
    expect([await sub.effects(), (await stored('unawaited')).length]).toEqual([['a1'], 1]);
  });

  test('a handler that swallows a failed statement has failed', async () => {
    const sub = await subscriber(store);
    sub.handle = (_, { tx }) => tx.query('SELECT 1 / 0').catch(() => {});
    expect([await sub.attempt(['a1']), await sub.effects()]).toEqual([[0], []]);
  });

  test('a transaction that loses a race is run again at once', async () => {
    const sub = await subscriber(store);
    sub.handle = (_, { tx }) => sub.calls.length < 2 && tx.query('DO $$ BEGIN RAISE deadlock_detected; END $$');
    await sub.deliver('a1');
    expect([sub.calls.length, await sub.effects()]).toEqual([2, ['a1']]);
  });

  test('a statement that hangs past the deadline does not keep its marker locked', async () => {
    const sub = await subscriber(store);
    sub.handle = (_, { tx }) => tx.query('SELECT pg_sleep(3600)');
    for (let limit = 100; sub.calls.length === 0; limit *= 2) expect(await sub.attempt(['a1'], limit)).toEqual([0]);
    sub.handle = () => {};
    await sub.deliver('a1');
    expect(await sub.effects()).toEqual(['a1']);
  });

  test("a consumer can neither use another's inbox nor read the inbox's tables", async () => {
    const { body } = record('a1');
    const refusal = (sql: string, ...values: string[]) => store.db.query(sql, values).then(() => 'allowed', String);
    for (const space of ['second', 'second/first', 'firstborn', '']) {
      expect([
        await refusal('SELECT verdict FROM outbox.inbox_receive(CAST($1 AS text), CAST($2 AS text))', space, body),
        await refusal(`SELECT message FROM outbox.inbox_next_held(CAST($1 AS text), 'order', 'a')`, space),
        await refusal(`SELECT outbox.inbox_release(CAST($1 AS text), 'order', 'a', 1)`, space),
      ]).toEqual(Array(3).fill(expect.stringContaining('may not use the inbox')));
    }
    for (const sql of [
      ...['markers', 'versions', 'held'].flatMap((name) =>
        ['TABLE', 'DELETE FROM'].map((verb) => `${verb} outbox.inbox_${name}`),
      ),
      'SELECT payload FROM outbox.events',
      'SELECT outbox.remove_expired_markers(1)',
    ]) {
      expect(await refusal(sql)).toContain('permission denied');
    }
  });

  test('a message that PostgreSQL cannot read is dead-lettered', async () => {
    const sub = await subscriber(store);
    await sub.deliver(record('a1', {}, { data: '\0' }));
    expect(sub.deadLetters()).toMatchObject([{ reason: expect.stringContaining('PostgreSQL cannot read it') }]);
  });

  test("logs name the event and the error, and hold no payload even where the error's message quotes it", async () => {
    const spies = (['debug', 'warn', 'error'] as const).map((level) => vi.spyOn(logger(), level));
    onTestFinished(() => void vi.restoreAllMocks());
    const sub = await subscriber(store);
    const payload = { who: 'Zoë\nHemlock', card: 4111111111111111n };
    const handlers = {
      a: (tx) => tx.query('SELECT CAST(CAST($1 AS text) AS integer)', [payload.who]),
      b: (tx) => tx.query(`INSERT INTO stock VALUES ('z', -1, upper(CAST($1 AS text)))`, [payload.who]),
      c: () => Promise.reject(Object.assign(new Error(`The card ${payload.card} was declined.`), { payload })),
    };
    sub.handle = ({ aggregateId }, { tx }) => handlers[aggregateId](tx);
    const truncated = { ...record('d1'), body: '{"data": Hemlock' };
    await sub.attempt([...['a1', 'b1', 'c1'].map((name) => record(name, { payload })), truncated]);

    const logged = JSON.stringify(spies.map((spy) => spy.mock.calls));
    expect(logged).not.toMatch(/zoë|hemlock|41111/i);
    for (const text of ['order:a:1', 'invalid input syntax', 'stock_count_check', 'card *** was', 'cut short']) {
      expect(logged).toContain(text);
    }
  });

  test('a log holds no word of a fetched event that the handler failed on', async () => {
    const warn = vi.spyOn(logger(), 'warn');
    onTestFinished(() => warn.mockRestore());
    const fetchMissing = async () => [{ aggregateVersion: 1, eventType: 'Changed', payload: { name: 'hemlock' } }];
    const sub = await subscriber(store, { ordering: 'strict', fetchMissing });
    sub.handle = ({ payload }) => Promise.reject(new Error(`No such plant: ${payload.name}`));
    await sub.deliver('a2');
    expect(warn.mock.calls).toMatchObject([
      ['Could not fill a gap', { error: expect.stringMatching(/plant: \*\*\*$/) }],
    ]);
  });

  test.runIf(driver === 'pg')('above READ COMMITTED, closing a gap cannot miss an event held meanwhile', async () => {
    const sub = await subscriber(store, { ordering: 'strict' });
    await sub.deliver('a1');
    const client = await openClient(store.url);
    await client.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    await sub.deliver('a3');
    const closing = client.query(`SELECT outbox.inbox_receive($1, $2, 'strict')`, [
      sub.subscription,
      record('a2').body,
    ]);
    await expect(closing).rejects.toMatchObject({ code: '40001' });
  });

  test.runIf(driver === 'pg')('a frozen invocation does not keep its marker locked', async () => {
    const sub = await subscriber(store);
    const client = await openClient(store.url);
    const ended = signal();
    client.on('end', ended.give);
    await client.query('BEGIN');
    await client.query('SELECT outbox.inbox_receive($1, $2, time_limit_ms => 50)', [
      sub.subscription,
      record('a1').body,
    ]);
    await Promise.all([sub.deliver('a1'), ended.given]);
    expect(await sub.effects()).toEqual(['a1']);
  });
});

test('a database without the schema is named as such', async () => {
  const database = connect(await newDatabase());
  onTestFinished(() => database.close());
  const error = vi.spyOn(logger(), 'error');
  const { batchItemFailures } = await auroraConsumer(() => {}, { database, subscription: 'first' })(batchOf('a1'));
  expect(batchItemFailures).toHaveLength(1);
  expect(JSON.stringify(error.mock.calls)).toContain('outbox migrate');
});
