import { inspect } from 'node:util';
import { RDSData, RDSDataClient } from '@aws-sdk/client-rds-data';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql } from 'drizzle-orm';
import { drizzle as drizzleOnDataApi } from 'drizzle-orm/aws-data-api/pg';
import { drizzle } from 'drizzle-orm/node-postgres';
import makeKnex from 'knex';
import { CamelCasePlugin, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { enqueue, NoTransactionError, NotMigratedError, sqlState } from '../../lib/index.js';
import { aws } from '../support/aws.js';
import { newDatabase, openClient, uniqueName } from '../support/postgres.js';
import { generatePrismaClient } from './prisma/generate.js';
import { openShop, paid, type Shop } from './shop.js';

let shop: Shop;
let emptyUrl: string;
let id: string;
const closers: (() => unknown)[] = [];

beforeAll(async () => {
  [shop, emptyUrl] = await Promise.all([openShop(), newDatabase(), generatePrismaClient()]);
});
beforeEach(() => {
  id = uniqueName('order');
});
afterAll(() => Promise.all(closers.map((close) => close())));

function pool(url: string) {
  const opened = new pg.Pool({ connectionString: url });
  closers.push(() => opened.end());
  return opened;
}

function cluster(url: string) {
  const { clusterArn, secretArn, database } = aws.dataApi.serve(url);
  return { resourceArn: clusterArn, secretArn, database };
}

const ofDrizzle = (root) => ({
  root,
  transaction: (work) => root.transaction(work),
  addOrder: (tx) => tx.execute(sql`INSERT INTO orders VALUES (${id})`),
});

const LIBRARIES = {
  pg(url) {
    const root = pool(url);
    async function transaction(work) {
      const client = await root.connect();
      await client.query('BEGIN');
      try {
        const result = await work(client);
        await client.query('COMMIT');
        return result;
      } catch (error) {
        await client.query('ROLLBACK');
        throw error;
      } finally {
        client.release();
      }
    }
    return { root, transaction, addOrder: (tx) => tx.query('INSERT INTO orders VALUES ($1)', [id]) };
  },
  'the Data API'(url) {
    const [client, where] = [new RDSData(), cluster(url)];
    async function transaction(work) {
      const { transactionId } = await client.beginTransaction(where);
      try {
        const result = await work({ client, ...where, transactionId });
        await client.commitTransaction({ ...where, transactionId });
        return result;
      } catch (error) {
        await client.rollbackTransaction({ ...where, transactionId });
        throw error;
      }
    }
    const addOrder = ({ transactionId }) =>
      client.executeStatement({ ...where, transactionId, sql: `INSERT INTO orders VALUES ('${id}')` });
    return { root: { client, ...where }, transaction, addOrder };
  },
  Drizzle: (url) => ofDrizzle(drizzle(pool(url))),
  'Drizzle on the Data API': (url) => ofDrizzle(drizzleOnDataApi(new RDSDataClient(), cluster(url))),
  Kysely(url) {
    const root = new Kysely<any>({
      dialect: new PostgresDialect({ pool: pool(url) }),
      plugins: [new CamelCasePlugin()],
    });
    return {
      root,
      transaction: (work) => root.transaction().execute(work),
      addOrder: (tx) => tx.insertInto('orders').values({ id }).execute(),
    };
  },
  Knex(url) {
    const root = makeKnex({ client: 'pg', connection: url });
    closers.push(() => root.destroy());
    return { root, transaction: (work) => root.transaction(work), addOrder: (tx) => tx('orders').insert({ id }) };
  },
  async Prisma(url) {
    const generated = '../../node_modules/.cache/prisma-test-client/client.ts';
    const root = new (await import(generated)).PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
    closers.push(() => root.$disconnect());
    return {
      root,
      transaction: (work) => root.$transaction(work, { maxWait: 60_000, timeout: 60_000 }),
      addOrder: (tx) => tx.orders.create({ data: { id } }),
    };
  },
};

describe.each(Object.keys(LIBRARIES))('with %s', (name) => {
  let library;
  const commit = (event) => library.transaction((tx) => enqueue(tx, event));
  beforeAll(async () => {
    library = await LIBRARIES[name](shop.url);
  });

  test('events commit with the business write, and text that looks like SQL stays text', async () => {
    const payload = { note: `? $1 :p1 $& '; -- \\? 😀` };
    const results = await library.transaction(async (tx) => {
      await library.addOrder(tx);
      return enqueue(tx, [paid(id, { payload }), paid(id, { eventId: id })]);
    });
    expect(results).toEqual([
      { eventId: `order:${id}:1`, aggregateVersion: 1, duplicate: false },
      { eventId: id, aggregateVersion: 2, duplicate: false },
    ]);
    expect(await shop.hasOrder(id)).toBe(true);
    expect((await shop.events(id)).map((event) => event.payload)).toEqual([payload, { status: 'PAID' }]);
  });

  test('the event rolls back with the business write, also when it is written first', async () => {
    const work = async (tx) => {
      await enqueue(tx, paid(id));
      await library.addOrder(tx);
      throw new Error('declined');
    };
    await expect(library.transaction(work)).rejects.toThrow('declined');
    expect([await shop.hasOrder(id), await shop.events(id)]).toEqual([false, []]);
  });

  test('a retry is a duplicate, and a conflict is reported without the payload', async () => {
    await commit(paid(id, { eventId: id }));
    expect(await commit(paid(id, { eventId: id }))).toMatchObject({ duplicate: true });
    await expect(commit(paid(id, { eventId: id, payload: 'private' }))).rejects.toMatchObject({
      name: 'EventConflictError',
      message: `eventId "${id}" is taken by an event with another payload.`,
    });
  });

  test("any other error keeps PostgreSQL's code, and does not quote the payload", async () => {
    await commit(paid(id, { aggregateVersion: 2n ** 63n - 1n }));
    const error = await commit(paid(id, { payload: 'card 4111' })).catch((failure) => failure);
    expect(sqlState(error)).toBe('22003');
    expect(inspect(error, { depth: 10 })).not.toContain('card 4111');
  });

  test('what is not in a transaction, or no longer, is refused', async () => {
    await expect(enqueue(library.root, paid(id))).rejects.toThrow(NoTransactionError);
    const { ended } = await library.transaction(async (tx) => ({ ended: tx }));
    const error = await enqueue(ended, paid(id)).catch((refusal) => refusal);
    expect((error.cause ?? error).message).toMatch(/transaction/i);
    expect(await shop.events(id)).toEqual([]);
  });

  test('a database without the schema names the command that adds it', async () => {
    const empty = await LIBRARIES[name](emptyUrl);
    await expect(empty.transaction((tx) => enqueue(tx, paid(id)))).rejects.toThrow(NotMigratedError);
  });

  test('a role without the grant is told how to get it', async () => {
    const username = uniqueName('stranger');
    await shop.rows(`CREATE ROLE ${username} LOGIN PASSWORD 'secret'`);
    const stranger = await LIBRARIES[name](Object.assign(new URL(shop.url), { username }).href);
    await expect(stranger.transaction((tx) => enqueue(tx, paid(id)))).rejects.toThrow('outbox grant ROLE producer');
  });
});

test.each(['the Data API', 'Drizzle on the Data API'])(
  "with %s, a statement that the SDK's own retry sends again does not store its event twice",
  async (name) => {
    const library = LIBRARIES[name](shop.url);
    const work = async (tx) => {
      await library.addOrder(tx);
      await enqueue(tx, paid(id));
      await enqueue(tx, paid(id));
      aws.faults.inject({ kind: 'lose-answer', service: 'rds-data', operation: 'ExecuteStatement', times: 1 });
      await enqueue(tx, paid(id));
    };
    const error = await library.transaction(work).catch((failure) => failure);
    expect([sqlState(error), await shop.events(id)]).toEqual(['40001', []]);
  },
);

test('on a pg client, an event is one statement even when it is the first write', async () => {
  const client = await openClient(shop.url);
  await client.query('BEGIN');
  const query = vi.spyOn(client, 'query');
  await enqueue(client, paid(id));
  expect(query).toHaveBeenCalledTimes(1);
});

test('an event that was not awaited cannot commit on its own behind a ROLLBACK', async () => {
  const client = await openClient(shop.url);
  await client.query('BEGIN');
  const late = enqueue(client, paid(id));
  await Promise.all([client.query('ROLLBACK'), expect(late).rejects.toThrow(NoTransactionError)]);
  expect(await shop.events(id)).toEqual([]);
});

test('a pool is refused even after a BEGIN was sent through it', async () => {
  const root = pool(shop.url);
  await root.query('BEGIN');
  await expect(enqueue(root, paid(id))).rejects.toThrow('was given a pool');
});

test.each([
  [undefined, 'was given undefined'],
  [Promise.resolve(), 'was given a promise'],
  [{}, 'no transaction of pg'],
  [{ client: new RDSDataClient(), resourceArn: 'a', transactionId: 't' }, '`new RDSData()` can replace yours'],
])('what enqueue cannot use is named: $1', async (given, message) => {
  await expect(enqueue(given as never, paid(id))).rejects.toThrow(message);
});
