import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { from as copyFrom } from 'pg-copy-streams';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { enqueue } from '../../lib/index.js';
import { openClient, uniqueName } from '../support/postgres.js';
import { insert, nested, openShop, paid, type Shop } from './shop.js';

const LEVELS = ['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'];

let shop: Shop;
let id: string;
const producer = () => openClient(shop.url);
const versions = async (of = id) => (await shop.events(of)).map((event) => Number(event.aggregate_version));

async function begin(level = 'READ COMMITTED') {
  const client = await producer();
  await client.query(`BEGIN ISOLATION LEVEL ${level}; SELECT 1`);
  return client;
}

beforeAll(async () => {
  shop = await openShop();
});
beforeEach(() => {
  id = uniqueName('order');
});

test('a plain INSERT past a limit is refused by column, and leaves nothing', async () => {
  const [client, before] = [await producer(), await shop.footprint()];
  for (const [columns, message] of [
    [{ aggregate_type: 't'.repeat(101) }, 'aggregate_type must have 1 to 100 characters'],
    [{ aggregate_id: null }, 'aggregate_id must have 1 to 255 characters'],
    [{ aggregate_id: 'i'.repeat(256) }, 'aggregate_id must have 1 to 255 characters'],
    [{ event_type: '' }, 'event_type must have 1 to 128 characters'],
    [{ event_type: 'outbox.discarded' }, 'is reserved'],
    [{ event_id: 'i'.repeat(513) }, 'event_id must have 1 to 512 characters'],
    [{ aggregate_version: -1 }, 'aggregate_version must be 0 or more'],
    [{ schema_version: 0 }, 'schema_version must be 1 or more'],
    [{ payload: null }, 'payload is required'],
    [{ payload: nested(101) }, 'limit of 100 levels'],
    [{ payload: '"\\u0000"' }, 'unsupported Unicode escape'],
    [{ payload: '"\\ud83d"' }, 'invalid input syntax for type json'],
    [{ payload: `"${'x'.repeat(921_599)}"` }, 'take 921601 bytes as sent; the limit is 921600'],
    [{ payload: `"${'\uFFFF'.repeat(153_600)}"` }, 'take 921602 bytes as sent'],
    [{ payload: `"${'x'.repeat(921_590)}"`, headers: '{"a": "b"}' }, 'the limit is 921600'],
    ...['[]', '"a"', '{"a": 1}', '{"a": "b", "c": ["d"]}'].map((headers) => [{ headers }, 'whose values are strings']),
    [{ headers: `{"a": "${'h'.repeat(8192)}"}` }, 'limit of 8192 bytes'],
  ] as [object, string][]) {
    await expect(insert(client, { aggregate_id: id, ...columns })).rejects.toThrow(message);
  }
  expect(await shop.footprint()).toEqual(before);
});

describe.each([
  ['DO NOTHING', () => ({ event_id: id })],
  ['DO NOTHING', () => ({ event_id: id, aggregate_version: 9 })],
  ['DO NOTHING', () => ({ event_id: id, aggregate_id: 'another' })],
  ['DO NOTHING', () => ({ event_id: 'fresh', aggregate_version: 1 })],
  ['(event_id) DO NOTHING', () => ({ event_id: id })],
  ['(aggregate_type, aggregate_id, aggregate_version) DO NOTHING', () => ({ aggregate_version: 1 })],
])('repeat %#', (action, repeat) => {
  test(`leaves no phantom version or orphan delivery with ON CONFLICT ${action}, and fails without it`, async () => {
    const client = await producer();
    await insert(client, { aggregate_id: id, event_id: id });
    const before = await shop.footprint();
    expect((await insert(client, { aggregate_id: id, ...repeat() }, `ON CONFLICT ${action}`)).rowCount).toBe(0);
    await expect(insert(client, { aggregate_id: id, ...repeat() })).rejects.toMatchObject({ code: '23505' });
    expect(await shop.footprint()).toEqual(before);
  });
});

test.each(['COMMIT', 'ROLLBACK'])('two inserts of one id give one event when the first ends in %s', async (end) => {
  const [first, second, before] = [await begin(), await producer(), await shop.footprint()];
  await insert(first, { aggregate_id: id, event_id: id });
  const racing = insert(second, { aggregate_id: id, event_id: id }, 'ON CONFLICT DO NOTHING');
  await shop.untilBlocked();
  await Promise.all([first.query(end), racing]);
  expect(await versions()).toEqual([1]);
  expect((await shop.footprint()).deliveries).toBe(before.deliveries + 1);
});

test('an id that a producer chose does not block the event whose derived id it is', async () => {
  const client = await producer();
  await insert(client, { aggregate_id: `${id}x`, event_id: `order:${id}:1` });
  const { rows } = await insert(client, { aggregate_id: id }, 'RETURNING event_id');
  expect(rows).toEqual([{ event_id: `order:${id}:1+` }]);
});

test("writers of one aggregate queue, and an aggregate's positions follow commit order", async () => {
  const [first, second] = [await begin(), await producer()];
  await insert(first, { aggregate_id: id, event_type: 'A' });
  const waiting = insert(second, { aggregate_id: id, event_type: 'C' });
  await shop.untilBlocked();
  await insert(first, { aggregate_id: id, event_type: 'B' });
  await Promise.all([first.query('COMMIT'), waiting]);
  expect((await shop.events(id)).map((event) => event.event_type + event.aggregate_version)).toEqual([
    'A1',
    'B2',
    'C3',
  ]);
});

test('lists that name the same aggregates in opposite orders do not deadlock', async () => {
  const [a, b] = [`${id}a`, `${id}b`];
  const [first, second] = [await begin(), await begin()];
  await enqueue(first, paid(a));
  const opposite = enqueue(second, [paid(b), paid(a)]);
  await shop.untilBlocked();
  await enqueue(first, paid(b));
  await Promise.all([first.query('COMMIT'), opposite.then(() => second.query('COMMIT'))]);
  expect([await versions(a), await versions(b)]).toEqual([
    [1, 2],
    [1, 2],
  ]);
});

test('an insert holds no lock for each aggregate, and none on a subscription', async () => {
  const client = await begin();
  const locks = async (count: number) => {
    await client.query(
      `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)
       SELECT 'order', $1 || n, 'Imported', '{}' FROM generate_series(1, $2) n`,
      [id, count],
    );
    return (await client.query('SELECT FROM pg_locks WHERE pid = pg_backend_pid()')).rowCount;
  };
  await locks(1);
  const few = await locks(1);
  expect(await locks(2000)).toBeLessThan(few + 10);
  expect(await shop.rows('SELECT FROM outbox.subscriptions FOR UPDATE NOWAIT')).toHaveLength(1);
});

test('COPY numbers its rows and makes their deliveries', async () => {
  const [client, before] = [await producer(), await shop.footprint()];
  const copy = copyFrom('COPY outbox.events (aggregate_type, aggregate_id, event_type, payload) FROM STDIN');
  await pipeline(Readable.from([`order\t${id}\tImported\t{}\n`.repeat(3)]), client.query(copy));
  expect(await versions()).toEqual([1, 2, 3]);
  expect((await shop.footprint()).deliveries).toBe(before.deliveries + 3);
});

test("a producer's search_path and temporary tables do not reach into the trigger", async () => {
  const client = await producer();
  await client.query(`SET search_path = pg_temp; CREATE TEMPORARY TABLE aggregates (); CREATE TEMPORARY TABLE text ()`);
  await client.query(`INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)
    VALUES ('order', '${id}', 'OrderPaid', '{}')`);
  expect(await versions()).toEqual([1]);
});

test('a producer can neither read payloads nor change what is stored', async () => {
  const client = await producer();
  for (const sql of [
    'SELECT payload FROM outbox.events',
    `UPDATE outbox.events SET payload = '1'`,
    'DELETE FROM outbox.events',
    'SELECT FROM outbox.deliveries',
    'DELETE FROM outbox.deliveries',
    'UPDATE outbox.aggregates SET last_version = 0',
  ]) {
    await expect(client.query(sql)).rejects.toThrow('permission denied');
  }
});

describe.each(LEVELS)('at %s', (level) => {
  test('overlapping producers of different aggregates all commit', async () => {
    const clients = await Promise.all([begin(level), begin(level), begin(level)]);
    for (const round of [1, 2]) {
      for (const [at, client] of clients.entries()) {
        await enqueue(client, [paid(id + at), paid(id + at, { eventId: `${id}${at}-${round}` })]);
      }
    }
    for (const client of clients) await client.query('COMMIT');
    for (const at of clients.keys()) expect(await versions(id + at)).toEqual([1, 2, 3, 4]);
  });

  test("a writer behind another of its aggregate takes the next version, or gets PostgreSQL's error to retry on", async () => {
    const late = await begin(level);
    await insert(await producer(), { aggregate_id: id });
    const outcome = await enqueue(late, paid(id)).catch((error) => error);
    expect(outcome).toMatchObject(level === 'READ COMMITTED' ? { aggregateVersion: 2 } : { code: '40001' });
  });

  test('a sequence that lags, as after a restore, refuses events instead of reordering or dropping them', async () => {
    await insert(await producer(), { aggregate_id: id });
    const position = Number((await shop.events(id))[0].position);
    const rewind = (to: number) => shop.rows(`SELECT setval('outbox.positions', $1, false)`, [to]);
    const [{ inSameLane }] = await shop.rows(
      `SELECT $1 || n AS "inSameLane" FROM generate_series(1, 999) n
       WHERE hashtext('order' || $1 || n) & 15 = hashtext('order' || $1) & 15 LIMIT 1`,
      [id],
    );
    const before = await shop.footprint();
    try {
      for (const [next, write] of [
        [position - 1, (client) => insert(client, { aggregate_id: id })],
        [position, (client) => insert(client, { aggregate_id: `${id}new` }, 'ON CONFLICT DO NOTHING')],
        [position, (client) => enqueue(client, paid(`${id}new`))],
        [position, (client) => enqueue(client, paid(inSameLane))],
      ] as const) {
        await rewind(next);
        await expect(write(await begin(level))).rejects.toThrow(/lags behind.*outbox doctor/);
      }
    } finally {
      await rewind(position + 10);
    }
    expect(await shop.footprint()).toEqual(before);
  });
});
