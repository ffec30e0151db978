import { beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import {
  type Database,
  defineEvent,
  EventConflictError,
  enqueue,
  InvalidEventError,
  NoTransactionError,
  NotMigratedError,
  TransactionEndedError,
} from '../../lib/index.js';
import { aws } from '../support/aws.js';
import { DRIVERS, openDatabase } from '../support/drivers.js';
import { newDatabase, uniqueName } from '../support/postgres.js';
import { insert, nested, openShop, paid, type Shop } from './shop.js';

let shop: Shop;
let db: Database;
let id: string;
const commit = (events) => db.transaction((tx) => enqueue(tx, events)) as Promise<any>;

beforeAll(async () => {
  shop = await openShop();
});
beforeEach(() => {
  id = uniqueName('order');
});

describe.each(DRIVERS)('over %s', (driver) => {
  beforeAll(() => {
    db = openDatabase(driver, shop.url);
  });

  test('an event commits with the business write, and is unseen until then', async () => {
    const result = await db.transaction(async (tx) => {
      await tx.query('INSERT INTO orders VALUES ($1)', [id]);
      const enqueued = await enqueue(tx, paid(id));
      expect(await shop.events(id)).toEqual([]);
      return enqueued;
    });
    expect(result).toEqual({ eventId: `order:${id}:1`, aggregateVersion: 1, duplicate: false });
    expect(await shop.hasOrder(id)).toBe(true);
    expect(await shop.events(id)).toMatchObject([
      { event_type: 'OrderPaid', payload: { status: 'PAID' }, headers: null },
    ]);
  });

  test('a transaction that rolls back leaves no event, delivery or version', async () => {
    const before = await shop.footprint();
    const work = (tx) => enqueue(tx, paid(id, { eventId: id })).then(() => Promise.reject(new Error('declined')));
    await expect(db.transaction(work)).rejects.toThrow('declined');
    expect(await shop.footprint()).toEqual(before);
    expect(await commit(paid(id, { eventId: id }))).toEqual({ eventId: id, aggregateVersion: 1, duplicate: false });
  });

  test('an event rolled back to a savepoint gives up its version', async () => {
    await db.transaction(async (tx) => {
      await tx.query('SAVEPOINT attempt');
      await enqueue(tx, paid(id, { eventType: 'Undone' }));
      await tx.query('ROLLBACK TO attempt');
      await enqueue(tx, paid(id));
    });
    expect(await shop.events(id)).toMatchObject([{ event_type: 'OrderPaid', aggregate_version: '1' }]);
  });

  test('enqueue and a plain INSERT share one numbering and store the same row', async () => {
    await commit(paid(id));
    await insert(db, { aggregate_id: id });
    await commit(paid(id, { aggregateVersion: 7 }));
    await insert(db, { aggregate_id: id });
    const events = await shop.events(id);
    expect(events.map((event) => [event.event_id, event.previous_version])).toEqual([
      [`order:${id}:1`, null],
      [`order:${id}:2`, '1'],
      [`order:${id}:7`, '2'],
      [`order:${id}:8`, '7'],
    ]);
    const shape = (e) =>
      JSON.stringify([e.payload, e.payload_bytes, e.headers, e.schema_version, e.lane, e.aggregate_key]);
    expect(new Set(events.map(shape)).size).toBe(1);
  });

  test('many events are stored in version order, and answered in the order given', async () => {
    const [a, b] = [`${id}a`, `${id}b`];
    const results = await commit([
      paid(b, { aggregateVersion: 10 }),
      paid(a, { eventType: 'First' }),
      paid(b, { aggregateVersion: 9 }),
      paid(a, { eventType: 'Second' }),
    ]);
    expect(results.map(({ eventId }) => eventId)).toEqual(
      [`${b}:10`, `${a}:1`, `${b}:9`, `${a}:2`].map((x) => `order:${x}`),
    );
    expect((await shop.events(a)).map((event) => event.event_type)).toEqual(['First', 'Second']);
    expect(await commit([])).toEqual([]);
  });

  test('a list larger than one Data API request is stored whole, or not at all', async () => {
    const events = Array.from({ length: 6 }, () => paid(id, { payload: '"'.repeat(400_000) }));
    await expect(commit([...events, paid(id, { aggregateVersion: 2 })])).rejects.toThrow(EventConflictError);
    expect(await shop.events(id)).toEqual([]);
    expect((await commit(events)).map((result) => result.aggregateVersion)).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test.each([
    ['its id', () => ({ eventId: id })],
    ['its version', () => ({ aggregateVersion: 3 })],
    ['both', () => ({ eventId: id, aggregateVersion: 3 })],
  ])('a retried request that gives %s adds nothing, even after later events', async (_, key) => {
    const first = await commit(paid(id, key()));
    await commit(paid(id));
    const before = await shop.footprint();
    expect(await commit(paid(id, { ...key(), headers: { correlationId: 'retry' } }))).toEqual({
      ...first,
      duplicate: true,
    });
    expect(await shop.footprint()).toEqual(before);
  });

  test('a list that mixes new events and repeats, of stored ones and of its own, gets the right answer for each', async () => {
    const [one, two] = [paid(id, { eventId: `${id}-1` }), paid(id, { eventId: `${id}-2` })];
    const versioned = (aggregateVersion) => paid(`${id}v`, { aggregateVersion });
    await commit([one, versioned(1)]);
    const results = await commit([one, paid(id), one, two, two, paid(id), versioned(1), versioned(2), versioned(2)]);
    const answers = results.map(({ aggregateVersion, duplicate }) => `${aggregateVersion}${duplicate ? ' again' : ''}`);
    expect(answers).toEqual(['1 again', '2', '1 again', '3', '3 again', '4', '1 again', '2', '2 again']);
  });

  test('a retry that overtakes the first attempt waits for it, and is a duplicate', async () => {
    let retry: Promise<unknown>;
    await db.transaction(async (tx) => {
      await enqueue(tx, paid(id, { eventId: id }));
      retry = commit(paid(id, { eventId: id }));
      await shop.untilBlocked();
    });
    expect(await retry).toEqual({ eventId: id, aggregateVersion: 1, duplicate: true });
  });

  test('an id or version that another event has is a conflict, which names the difference', async () => {
    await commit(paid(id, { eventId: id, aggregateVersion: 5 }));
    const before = await shop.footprint();
    for (const [fields, message] of [
      [{ eventId: id, payload: 1 }, `eventId "${id}" is taken by an event with another payload.`],
      [{ eventId: id, aggregateId: 'x' }, `eventId "${id}" is taken by an event with another aggregateId.`],
      [
        { aggregateVersion: 5, eventType: 'X' },
        `version 5 of "order" "${id}" is taken by an event with another eventType.`,
      ],
      [{ aggregateVersion: 4 }, `aggregate_version must rise: "order" "${id}" is at version 5, and this event has 4.`],
    ]) {
      await expect(commit(paid(id, fields))).rejects.toMatchObject({ name: 'EventConflictError', message });
    }
    expect(await shop.footprint()).toEqual(before);
  });

  test('a payload that grows past the limit as PostgreSQL renders it is refused, and nothing commits', async () => {
    const work = async (tx) => {
      await tx.query('INSERT INTO orders VALUES ($1)', [id]);
      await enqueue(tx, paid(id, { payload: Array(4000).fill(1e300) }));
    };
    const error = await db.transaction(work).catch((refusal) => refusal);
    expect(error).toBeInstanceOf(InvalidEventError);
    expect(error.message).toMatch(
      /^payload and headers take 1212000 bytes as sent; the limit is 921600 .* reference\.$/,
    );
    expect(await shop.hasOrder(id)).toBe(false);
  });

  test('the database itself, or a transaction that has ended, is refused', async () => {
    await expect(enqueue(db, paid(id))).rejects.toThrow(NoTransactionError);
    await expect(enqueue(await db.transaction(async (tx) => tx), paid(id))).rejects.toThrow(TransactionEndedError);
    expect(await shop.events(id)).toEqual([]);
  });

  test('a database without the schema names the command that adds it', async () => {
    const empty = openDatabase(driver, await newDatabase());
    await expect(empty.transaction((tx) => enqueue(tx, paid(id)))).rejects.toThrow(NotMigratedError);
  });
});

describe('before the database is asked', () => {
  beforeAll(() => {
    db = openDatabase('data-api', shop.url);
  });
  const statements = () => aws.callCount('rds-data', 'ExecuteStatement');
  const cycle: any = { lines: [] };
  cycle.lines.push(cycle);

  test.each([
    [{ aggregateType: undefined }, 'aggregateType is required'],
    [{ aggregateType: 't'.repeat(101) }, 'aggregateType must have 1 to 100 characters, and has 101'],
    [{ aggregateId: '' }, 'aggregateId must have 1 to 255 characters, and has 0'],
    [{ aggregateId: '😀'.repeat(256) }, 'aggregateId must have 1 to 255 characters, and has 256'],
    [{ aggregateId: 1.5 }, 'aggregateId must be a string, not the number 1.5'],
    [{ aggregateId: 'a\0' }, 'aggregateId holds a NUL'],
    [{ eventType: 'e'.repeat(129) }, 'eventType must have 1 to 128 characters'],
    [{ eventType: 'outbox.discarded' }, 'eventType outbox.discarded is reserved'],
    [{ eventId: 'i'.repeat(513) }, 'eventId must have 1 to 512 characters'],
    [{ eventID: 'x' }, 'no field "eventID"'],
    [{ aggregateVersion: -1 }, 'aggregateVersion must be a whole number from 0 to 9223372036854775807'],
    [{ aggregateVersion: 2 ** 60 }, 'Give it as a bigint'],
    [{ schemaVersion: 0 }, 'schemaVersion must be a whole number from 1 to'],
    [{ headers: { attempt: 2 } }, 'headers.attempt must be a string'],
    [{ headers: { note: 'h'.repeat(8192) } }, 'headers take 8203 bytes; the limit is 8192'],
    [{ payload: undefined }, 'payload is required'],
    [{ payload: { total: Number.NaN } }, 'payload.total is NaN'],
    [{ payload: { note: 'a\0' } }, 'payload.note holds a NUL'],
    [{ payload: ['😀'.slice(1)] }, 'payload[0] holds half of a surrogate pair'],
    [{ payload: cycle }, 'payload.lines[0] refers back'],
    [{ payload: JSON.parse(nested(101)) }, 'limit of 100 levels'],
    [{ payload: 'é'.repeat(460_800) }, 'take 921602 bytes; the limit is 921600'],
  ])('bad input %# is refused with "$1", and so is its list', async (fields, message) => {
    const before = statements();
    await db.transaction(async (tx) => {
      const error = await enqueue(tx, [paid(id), paid(id, fields)]).catch((refusal) => refusal);
      expect(error).toBeInstanceOf(InvalidEventError);
      expect(error.message).toMatch(/^events\[1\]: /);
      expect(error.message).toContain(message);
    });
    expect(statements()).toBe(before);
  });

  test('one event, or a thousand, is one statement', async () => {
    const before = statements();
    await commit(paid(id));
    await commit(Array.from({ length: 1000 }, (_, at) => paid(`${id}-${at}`)));
    expect(statements() - before).toBe(2);
  });

  test('a typed event is stored with its schema version and without what its schema does not name', async () => {
    const schema = z.object({ cents: z.int(), currency: z.string().default('EUR') });
    const OrderPaid = defineEvent({ aggregateType: 'order', eventType: 'OrderPaid', schema, schemaVersion: 2 });
    const create = (payload) => OrderPaid.create({ aggregateId: id, payload });
    await expect(commit(create({ cents: '5' }))).rejects.toThrow('payload.cents');
    await commit(create({ cents: 5, cardNumber: '4111' }));
    const stored = (await shop.events(id)).map((event) => [event.schema_version, event.payload]);
    expect(stored).toEqual([[2, { cents: 5, currency: 'EUR' }]]);
  });

  test('a schema that transforms is applied once, by the consumer', async () => {
    const schema = z.object({ cents: z.number().transform((euros) => euros * 100) });
    await commit(paid(id, { schema, payload: { cents: 5 } }));
    expect((await shop.events(id))[0].payload).toEqual({ cents: 5 });
  });

  test('a schema that transforms still keeps the fields that it does not name out of the event', async () => {
    const line = z.object({ at: z.coerce.date(), sku: z.string().transform((sku) => sku.length) });
    const at = new Date(0).toISOString();
    const payload = { lines: [{ at, sku: 'a', margin: 3 }], cardNumber: '4111' };
    await commit(paid(id, { schema: z.object({ lines: z.array(line) }), payload }));
    expect((await shop.events(id))[0].payload).toEqual({ lines: [{ at, sku: 'a' }] });
  });

  test('what a transforming schema passes through is stored whole', async () => {
    const schema = z.object({ n: z.int().transform((n) => n + 1), extra: z.unknown() });
    const kept = { n: 1, extra: { a: [{ b: 2 }] } };
    await commit(paid(id, { schema, payload: { ...kept, cardNumber: '4111' } }));
    expect((await shop.events(id))[0].payload).toEqual(kept);
  });

  test('a field that a schema renames is stored under the name that the consumer reads', async () => {
    const schema = z.object({ total: z.int() }).transform(({ total }) => ({ cents: total }));
    await commit(paid(id, { schema, payload: { total: 5, cardNumber: '4111' } }));
    expect((await shop.events(id))[0].payload).toEqual({ total: 5 });
  });

  const given = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';
  const invocation = '00-5759e988bd862e3fe1be46a994272793-53995c3f42cd8ad8-01';
  test.each([
    ['given', { traceparent: given, tracestate: 'a=b' }, { traceparent: given, tracestate: 'a=b' }],
    ['given in capitals', { traceparent: ` ${given.toUpperCase()}` }, { traceparent: given }],
    ['left out', { correlationId: 'c' }, { correlationId: 'c', traceparent: invocation }],
    ['malformed', { traceparent: 'nonsense', tracestate: 'a=b' }, { traceparent: invocation }],
  ])("the trace is the caller's, or else the invocation's: %s", async (_, headers, stored) => {
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv('_X_AMZN_TRACE_ID', 'Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1');
    await commit(paid(id, { headers }));
    expect((await shop.events(id))[0].headers).toEqual(stored);
  });
});
