import { expect, test } from 'vitest';
import { selectParked, unpark } from '../../lib/operations/parked.js';
import { unsubscribe } from '../../lib/operations/subscribe.js';
import { findSubscription } from '../../lib/operations/subscriptions.js';
import { exchange } from '../../lib/relay/exchange.js';
import { heartbeat } from '../../lib/relay/heartbeat.js';
import { activate } from '../../lib/transitions/activate.js';
import { makeQueue } from '../support/aws.js';
import { openDatabase } from '../support/drivers.js';
import { openClient } from '../support/postgres.js';
import { eventually, insertEvent, outboxFor, versionsByAggregate } from '../support/relay.js';

const SLOW = { relayId: 'slow', kind: 'standalone', leaving: false, renewTokens: false, settledPosition: 0 };
const WAITING = 'SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))';

const untilItBlocksAnother = (client) => eventually(async () => (await client.query(WAITING)).rowCount).toBe(1);
const finishStarting = (db) => activate(db, 'orders', AbortSignal.timeout(30_000));

/** The first half of `subscribe`, which leaves the subscription starting. */
function beginSubscribing(db, queue, more = {}) {
  const settings = { name: 'orders', destination: { type: 'sqs', queueUrl: queue.url }, strict_order: false, ...more };
  return db.query('SELECT outbox.subscribe($1, false)', [JSON.stringify(settings)]);
}

/** A subscription whose lanes belong to a relay that renews no more, and so learns of no change. */
async function withSlowRelay() {
  const outbox = await outboxFor();
  const queue = await outbox.subscribeQueue();
  const [{ id: subscription, leases }] = (await heartbeat(outbox.db, { ...SLOW, leaseSeconds: 600 })).subscriptions;
  const held = leases.map(({ lane, token }) => ({ subscription, lane, token }));
  const run = (db, progress, reads) => exchange(db, { progress, reads, source: 'test', wantsNotify: null });
  const record = (db, lane, progress) =>
    run(db, [{ ...held.find((each) => each.lane === lane), accepted: [], handedBack: [], ...progress }], []);
  const everything = { after: 0, known: [], busy: [], maxRows: 100, maxBytes: 100_000 };
  const reads = held.map((lease) => ({ ...lease, ...everything }));
  return {
    ...outbox,
    queue,
    read: async () => (await run(outbox.db, [], reads)).deliveries,
    accept: ({ lane, turn }) => record(outbox.db, lane, { accepted: [{ aside: 0, turns: [turn] }] }),
    park(db, { lane, aggregateKey: key, turn }, ...behind) {
      const turns = [turn, ...behind.map((delivery) => delivery.turn)];
      return record(db, lane, { handedBack: [{ key, turns, delayMs: 0, parked: true, rejections: 3, failures: 0 }] });
    },
    async retryAndDrain() {
      await outbox.db.query('DELETE FROM outbox.relays');
      const parked = await selectParked(outbox.db, await findSubscription(outbox.db, 'orders'), []);
      await unpark(outbox.db, parked, { operator: 'test' });
      const errors: unknown[] = [];
      const relay = outbox.startRelay({ drain: true, observer: { error: (e) => errors.push(e) && relay.stop() } });
      await relay.done;
      expect(errors).toEqual([]);
      return versionsByAggregate(queue);
    },
  };
}

test('a delivery that is set aside during a backfill is not doubled, which would jam every lane', async () => {
  const { db, url, queue, read, park, retryAndDrain } = await withSlowRelay();
  const [operator, relay] = [await openClient(url), await openClient(url)];
  await operator.query('BEGIN');
  await beginSubscribing(operator, queue, { strict_order: true });
  await insertEvent(db, 'a');
  const [delivery] = await read();
  await operator.query('COMMIT');

  await relay.query('BEGIN');
  await park(relay, delivery);
  // Lets go of that statement's snapshot, which beside another test's long transaction would look older than it is.
  await relay.query('SELECT');
  const starting = finishStarting(db);
  await untilItBlocksAnother(relay);
  await relay.query('COMMIT');
  await starting;
  expect(await retryAndDrain()).toEqual({ a: [1] });
});

test('an event that a revived subscription catches up on is not passed by a later one that was set aside', async () => {
  const { db, queue, read, park, retryAndDrain } = await withSlowRelay();
  await insertEvent(db, 'a');
  await park(db, (await read())[0]);
  await unsubscribe(db, 'orders');
  // More than one read's worth stands before it in its lane.
  await db.query(
    `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)
     SELECT 'order', n, 'Changed', '{}' FROM generate_series(1, 20000) n
     WHERE hashtext('order' || n) & 15 = (SELECT lane FROM outbox.set_aside) LIMIT 300`,
  );
  await insertEvent(db, 'a');
  await beginSubscribing(db, queue);
  await insertEvent(db, 'a');
  await read();
  await finishStarting(db);
  expect((await retryAndDrain()).a).toEqual([1, 2, 3]);
});

test('nothing is read from a subscription that was removed again before it had caught up', async () => {
  const { db, queue, read, retryAndDrain } = await withSlowRelay();
  await unsubscribe(db, 'orders');
  await insertEvent(db, 'a');
  await beginSubscribing(db, queue);
  await insertEvent(db, 'a');
  await unsubscribe(db, 'orders');
  expect(await read()).toEqual([]);
  await beginSubscribing(db, queue);
  expect(await retryAndDrain()).toEqual({ a: [1, 2] });
});

test('where REPEATABLE READ is the default, a backfill still sees an event that commits as it begins', async () => {
  const { db, url, drain } = await outboxFor();
  const [producer, delayer, queue] = [await openClient(url), await openClient(url), makeQueue()];
  await producer.query('BEGIN');
  await insertEvent(producer, 'a');
  await beginSubscribing(db, queue);

  await delayer.query('BEGIN; LOCK TABLE outbox.backfills');
  const sessionSettings = { default_transaction_isolation: 'repeatable read' };
  const starting = finishStarting(openDatabase('pg', url, { sessionSettings }));
  await untilItBlocksAnother(delayer);
  await producer.query('COMMIT');
  await delayer.query('COMMIT');
  await starting;
  await drain();
  expect(versionsByAggregate(queue)).toEqual({ a: [1] });
});

test.each(['standalone', 'scheduled'])(
  'a %s relay whose renewal stalls past its lease does not leave',
  async (kind) => {
    const { db, url } = await outboxFor();
    const renew = (leaseSeconds: number) => heartbeat(db, { ...SLOW, kind, leaseSeconds });
    await renew(600);
    const delayer = await openClient(url);
    await delayer.query('BEGIN; SELECT FROM outbox.relays FOR UPDATE');
    const stalled = renew(0.000_001);
    await untilItBlocksAnother(delayer);
    await delayer.query('COMMIT');
    expect([(await stalled).leaving, (await renew(600)).leaving]).toEqual([false, false]);
  },
);

test('a rejection does not park an aggregate once a late answer has shown its event to be accepted', async () => {
  const { db, read, accept, park, rows } = await withSlowRelay();
  await insertEvent(db, 'a');
  await insertEvent(db, 'a');
  const [first, second] = await read();
  await accept(first);
  await park(db, first, second);
  expect(await rows('SELECT event_id FROM outbox.parked')).toEqual([]);
  expect(await read()).toMatchObject([{ eventId: second.eventId, rejections: 0 }]);
});
