import { PrismaPg } from '@prisma/adapter-pg';
import { drizzle } from 'drizzle-orm/node-postgres';
import makeKnex from 'knex';
import { Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import { connect } from '../../lib/database/connect.js';
import type { DatabaseTarget } from '../../lib/database/target.js';
import { enqueue } from '../../lib/producer/enqueue.js';
import type { AnyTransaction } from '../../lib/producer/transactions.js';
import { generatePrismaClient } from '../../test/producer/prisma/generate.js';
import { overDataApi } from '../harness/data-api.js';
import { installOutbox } from '../harness/outbox-database.js';
import { inTurns, median, type Suite, seconds } from '../harness/suite.js';

interface Library {
  transaction(work: (tx: AnyTransaction) => Promise<unknown>): Promise<unknown>;
  close(): Promise<unknown>;
}

const PRISMA_CLIENT = '../../node_modules/.cache/prisma-test-client/client.ts';

const LIBRARIES: Record<string, (url: string) => Promise<Library>> = {
  async Drizzle(url) {
    const db = drizzle(url);
    return { transaction: (work) => db.transaction(work), close: () => db.$client.end() };
  },
  async Kysely(url) {
    const db = new Kysely({ dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: url }) }) });
    return { transaction: (work) => db.transaction().execute(work), close: () => db.destroy() };
  },
  async Knex(url) {
    const db = makeKnex({ client: 'pg', connection: url });
    return { transaction: (work) => db.transaction(work), close: () => db.destroy() };
  },
  async Prisma(url) {
    const db = new (await import(PRISMA_CLIENT)).PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
    return { transaction: (work) => db.$transaction(work), close: () => db.$disconnect() };
  },
};

/** The median milliseconds of a transaction that enqueues so many events and does nothing else. */
async function timeTransactions(library: Library, repeats: number, events = 1, payloadBytes = 500): Promise<number> {
  const payload = { note: crypto.randomUUID().repeat(payloadBytes / 36) };
  const times: number[] = [];
  for (let repeat = 0; repeat < repeats; repeat++) {
    const list = Array.from({ length: events }, (_, at) => ({
      aggregateType: 'order',
      aggregateId: `${repeat}-${at}`,
      eventType: 'OrderPaid',
      payload,
    }));
    times.push((await seconds(() => library.transaction((tx) => enqueue(tx, list)))) * 1000);
  }
  await library.close();
  return median(times);
}

/** `enqueue` through each library, and with large inputs. */
export const librariesSuite: Suite = async ({ databases, rounds }) => {
  await generatePrismaClient();
  const installed = (measure: (url: string) => Promise<number>) => () =>
    databases.borrow((url) => installOutbox(url).then(() => measure(url)));
  const viaDataApi = (...sizes: [number, number?, number?]) =>
    installed((url) =>
      overDataApi(url, ({ job, environment }) =>
        timeTransactions(connect(job.target as DatabaseTarget, { endpoint: environment.AWS_ENDPOINT_URL }), ...sizes),
      ),
    );
  const runs = await inTurns(rounds, {
    'One event, `connect()` on `pg`': installed((url) => timeTransactions(connect(url), 500)),
    ...Object.fromEntries(
      Object.entries(LIBRARIES).map(([name, open]) => [
        `One event, ${name}`,
        installed(async (url) => timeTransactions(await open(url), 500)),
      ]),
    ),
    'One event, Data API (three calls of 10 ms)': viaDataApi(20),
    '10,000 events in one call, `pg`': installed((url) => timeTransactions(connect(url), 1, 10_000)),
    '10,000 events in one call, Data API': viaDataApi(1, 10_000),
    'One event of 880 KiB, `pg`': installed((url) => timeTransactions(connect(url), 9, 1, 880 * 1024)),
    'One event of 880 KiB, Data API': viaDataApi(9, 1, 880 * 1024),
  });
  return Object.entries(runs).map(([work, samples]) => ({ work, unit: 'ms', samples }));
};
