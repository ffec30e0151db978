import { expect, onTestFinished } from 'vitest';
import { grantAccess } from '../../lib/database/access.js';
import { subscribe } from '../../lib/operations/subscribe.js';
import { type RelayOptions, relayConnectOptions } from '../../lib/relay/options.js';
import { runRelay } from '../../lib/relay/relay.js';
import { arrived, aws, makeQueue } from './aws.js';
import { type Driver, migratedDatabase, openDatabase } from './drivers.js';
import { uniqueName } from './postgres.js';

/** A migrated database whose relays sign in with the relay role's privileges alone. */
export async function outboxFor(driver: Driver = 'pg', superuserUrl?: string) {
  const { db, url } = await migratedDatabase('pg', superuserUrl);
  const role = uniqueName('relay');
  await db.query(`CREATE ROLE ${role} LOGIN PASSWORD 'secret'`);
  await grantAccess(db, role, { access: 'relay' });
  const relayUrl = Object.assign(new URL(url), { username: role }).href;
  const rows = async (sql: string, parameters?) => (await db.query<any>(sql, parameters)).rows;

  function startRelay(options: Partial<RelayOptions> = {}) {
    const stopper = new AbortController();
    const errors: unknown[] = [];
    const done = runRelay({
      db: openDatabase(driver, relayUrl, relayConnectOptions(options.leaseSeconds)),
      signal: stopper.signal,
      ...options,
      observer: { error: (error) => errors.push(error), ...options.observer },
    });
    const stop = () => {
      stopper.abort();
      return done;
    };
    onTestFinished(stop);
    return { done, stop, errors };
  }

  return {
    db,
    url,
    relayUrl,
    rows,
    startRelay,
    async drain(options: Partial<RelayOptions> = {}) {
      const relay = startRelay({ drain: true, ...options });
      await relay.done;
      expect(relay.errors).toEqual([]);
    },
    async subscribeQueue(name = 'orders', settings = {}) {
      const queue = makeQueue();
      await subscribe(db, { name, destination: { type: 'sqs', queueUrl: queue.url }, ...settings });
      return queue;
    },
    /** Commits `each` events for each of so many aggregates, an aggregate's events side by side. */
    write: (aggregates: number, each: number, prefix = 'a') =>
      db.query(
        `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)
         SELECT 'order', $3 || a, 'Changed', '{}' FROM generate_series(1, $1) a, generate_series(1, $2) v ORDER BY a, v`,
        [aggregates, each, prefix],
      ),
    pending: async (): Promise<number> => (await rows('SELECT count(*)::integer FROM outbox.deliveries'))[0].count,
  };
}

export const insertEvent = (client, aggregateId: string, payload = '{}', aggregateType = 'order') =>
  client.query(
    `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload) VALUES ($1, $2, 'Changed', $3)`,
    [aggregateType, aggregateId, payload],
  );

export function versionsByAggregate(queue): Record<string, number[]> {
  const versions = {};
  for (const { subject, aggregateversion } of arrived(queue)) {
    versions[subject] ??= [];
    versions[subject].push(Number(aggregateversion));
  }
  return versions;
}

/** What `versionsByAggregate` gives once `write` with the same arguments has arrived whole and in order. */
export const inOrder = (aggregates: number, each: number, prefix = 'a') =>
  Object.fromEntries(
    Array.from({ length: aggregates }, (_, a) => [`${prefix}${a + 1}`, Array.from({ length: each }, (_, v) => v + 1)]),
  );

/** Makes SQS reject the content of the chosen events. */
export const rejectEvents = (chosen: (envelope: any) => boolean) =>
  aws.faults.inject({
    kind: 'fail-entries',
    service: 'sqs',
    code: 'InvalidMessageContents',
    senderFault: true,
    entries: (entry) => chosen(JSON.parse(entry.MessageBody)),
  });

export const eventually = <Value>(read: () => Value) => expect.poll(read, { timeout: 40_000, interval: 40 });

/** A seeded source of numbers in [0, 1). */
export const seeded = (seed: number) => () => {
  seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return seed / 2 ** 32;
};
