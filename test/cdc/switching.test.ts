import { expect, onTestFinished, test, vi } from 'vitest';
import { disableCdc, guardSlot, wantCdc } from '../../lib/operations/cdc/mode.js';
import { slotIsLost } from '../../lib/operations/cdc/signals.js';
import { runRetention, setRetention } from '../../lib/operations/retention.js';
import { Intake } from '../../lib/relay/cdc/intake.js';
import { insert } from '../producer/shop.js';
import { arrived, aws, untilArrived } from '../support/aws.js';
import { openClient } from '../support/postgres.js';
import { eventually, inOrder, insertEvent, versionsByAggregate } from '../support/relay.js';
import { cdcOutbox, server, superuser } from './support.js';

const QUICK = { leaseSeconds: 1.5 };

test('turning it on and off under load, with rows waiting, loses and reorders nothing', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.write(6, 20);
  aws.faults.inject({ kind: 'latency', service: 'sqs', milliseconds: 10 });
  const load = o.keepWriting(6);
  const relays = [o.startRelay(), o.startRelay()];
  for (let turn = 0; turn < 2; turn++) {
    await o.enable();
    await o.untilConfirmed();
    await o.disable();
    await load.moreRounds(5);
  }
  const each = 20 + (await load.stop());
  aws.faults.liftAll();
  await untilArrived(queue, 6 * each);
  await Promise.all(relays.map(({ stop }) => stop()));

  expect(versionsByAggregate(queue)).toEqual(inOrder(6, each));
  expect(await o.rows('SELECT DISTINCT streamed_to FROM outbox.events ORDER BY 1')).toEqual([
    { streamed_to: [1] },
    { streamed_to: null },
  ]);
  expect(await o.slots()).toEqual([]);
  expect(await o.rows('SELECT FROM pg_publication')).toEqual([]);
});

test('switches with no relay running keep each aggregate in order', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  for (const change of [o.enable, o.disable, o.enable]) {
    await o.write(3, 2);
    await change();
  }
  await o.write(3, 2);
  await o.drain();
  expect(versionsByAggregate(queue)).toEqual(inOrder(3, 8));
  expect(queue.arrivals.count).toBe(24);
});

test('a transaction that spans the switch keeps its order, although the event between two is filtered out', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue('orders', { eventTypes: ['Changed'] });
  const spanning = await openClient(o.url);
  await wantCdc(o.db);
  for (const step of ['publish_events()', 'start_streaming(5000)']) await o.db.query(`SELECT outbox.${step}`);
  await spanning.query('BEGIN');
  await insertEvent(spanning, 'a1');
  o.startRelay();
  await o.untilConfirmed();
  await insert(spanning, { aggregate_id: 'a1', event_type: 'Unwanted' });
  await insertEvent(spanning, 'a1');
  await spanning.query('COMMIT');
  await untilArrived(queue, 2);
  expect(versionsByAggregate(queue)).toEqual({ a1: [1, 3] });
});

test('a new subscription copies none of a transaction that commits between two steps, or all of it', async () => {
  const o = await cdcOutbox();
  await o.enable();
  const [older, bulk] = [await openClient(o.url), await openClient(o.url)];
  await older.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
  const queue = await o.subscribeQueue();
  await insertEvent(o.db, 'b');
  await bulk.query('BEGIN');
  await insertEvent(bulk, 'a1');
  // More positions than one step copies.
  await bulk.query(`SELECT setval('outbox.positions', outbox.last_position() + 30000)`);
  await insertEvent(bulk, 'a1');
  await older.query('COMMIT');
  const step = async () => (await o.rows(`SELECT outbox.advance_subscription('orders') AS state`))[0].state;
  for (const _ of [1, 2]) await step();
  await bulk.query('COMMIT');
  await eventually(step).toBe('active');
  await o.drain();
  expect(versionsByAggregate(queue)).toEqual({ a1: [1, 2], b: [1] });
});

test('disabling waits for an open transaction that has written an event, and delivery goes on meanwhile', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  o.startRelay();
  const open = await openClient(o.url);
  await open.query('BEGIN');
  await insertEvent(open, 'a1');
  const disabled = o.disable();
  await eventually(o.cdc).toMatchObject({ wanted: false });
  await insertEvent(o.db, 'b');
  await untilArrived(queue, 1);
  await open.query('COMMIT');
  await disabled;
  await insertEvent(o.db, 'a1');
  await untilArrived(queue, 3);
  expect(versionsByAggregate(queue)).toEqual({ a1: [1, 2], b: [1] });
});

test('a slot that is gone is noticed and recovered from, with events that retention had to keep', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await setRetention(o.db, 0);
  await o.enable();
  await o.write(3, 2);
  expect((await runRetention(o.db)).events).toBe(0);
  const open = await openClient(o.url);
  await open.query('BEGIN');
  await insertEvent(open, 'open');
  await o.db.query('SELECT pg_drop_replication_slot(outbox.slot_name())');
  expect((await o.signals()).cdc).toMatchObject({ streaming: false, problem: 'The replication slot is gone.' });

  o.startRelay(QUICK);
  await eventually(o.cdc).toMatchObject({ state: 'off' });
  expect((await runRetention(o.db)).events).toBe(0);
  await o.write(3, 1);
  await insertEvent(open, 'open');
  await open.query('COMMIT');
  await eventually(o.cdc).toMatchObject({ state: 'streaming' });
  await o.untilConfirmed();
  await o.write(3, 1);
  await untilArrived(queue, 14);

  expect(versionsByAggregate(queue)).toEqual({ ...inOrder(3, 4), open: [1, 2] });
  const { cdc } = await o.signals();
  expect([cdc?.streaming, cdc && slotIsLost(cdc)]).toEqual([true, true]);
  await eventually(() => runRetention(o.db).then(() => o.rows('SELECT FROM outbox.events'))).toEqual([]);
});

test.each(['the slot is lost', 'a subscription turns strict'])(
  'when %s beside an open transaction, what the slot had confirmed is not sent again',
  async (change) => {
    const o = await cdcOutbox();
    const queue = await o.subscribeQueue();
    await o.enable();
    await o.write(5, 2);
    const relay = o.startRelay();
    await eventually(o.cdc).toMatchObject({
      through_position: (await o.rows('SELECT outbox.last_position() AS p'))[0].p,
    });
    await relay.stop();
    // As a relay reports after an error.
    await o.db.query('UPDATE outbox.relays SET settled_position = 0');
    const open = await openClient(o.url);
    await open.query('BEGIN');
    await insertEvent(open, 'open');
    if (change === 'the slot is lost') {
      await o.db.query('SELECT outbox.free_slot(), pg_drop_replication_slot(outbox.slot_name())');
      await guardSlot(o.db);
    } else {
      const settings = { name: 'orders', destination: { type: 'sqs', queueUrl: queue.url }, strict_order: true };
      await o.db.query('SELECT outbox.subscribe($1, false)', [JSON.stringify(settings)]);
    }
    await open.query('COMMIT');
    await o.drain();
    expect(versionsByAggregate(queue)).toEqual({ ...inOrder(5, 2), open: [1] });
    expect(queue.arrivals.all.filter(({ body }) => !body.includes('open'))).toHaveLength(10);
  },
);

const PUBLICATION = 'ALTER PUBLICATION outbox_events';
const REMAKE_SLOT = `SELECT pg_drop_replication_slot(outbox.slot_name());
  SELECT pg_create_logical_replication_slot(outbox.slot_name(), 'pgoutput')`;

test.each([
  ['the slot is made anew', 'made anew', REMAKE_SLOT, ''],
  ['the publication is dropped', 'publication', 'DROP PUBLICATION outbox_events', ''],
  [
    'it gains a table',
    'publication',
    `CREATE TABLE t (); ${PUBLICATION} ADD TABLE t; INSERT INTO t DEFAULT VALUES`,
    '',
  ],
  ['it gains a filter', 'publication', `${PUBLICATION} SET TABLE outbox.events WHERE (lane < 0)`, ''],
  [
    'it drops the table for a while',
    'publication',
    `${PUBLICATION} DROP TABLE outbox.events`,
    'ADD TABLE outbox.events',
  ],
  ['it drops inserts for a while', 'publication', `${PUBLICATION} SET (publish = '')`, `SET (publish = 'insert')`],
])('nothing is lost when %s', async (_, problem, damage, undoing) => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  await o.write(2, 1);
  for (const statement of damage.split(';')) await o.db.query(statement);
  await o.write(2, 1);
  if (undoing) await o.db.query(`${PUBLICATION} ${undoing}`);
  await o.drain();
  expect(versionsByAggregate(queue)).toEqual(inOrder(2, 2));
  expect((await o.cdc()).problem).toContain(problem);
});

test('a relay that may not write to the stream polls, and says why', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  const emitters = await o.rows(
    `SELECT oid::regprocedure AS name FROM pg_proc WHERE proname = 'pg_logical_emit_message'`,
  );
  await superuser(`REVOKE ALL ON FUNCTION ${emitters.map(({ name }) => name)} FROM PUBLIC`, o.owner);
  await o.enable();
  await o.write(2, 2);
  o.startRelay();
  await untilArrived(queue, 4);
  await eventually(async () => (await o.cdc()).problem).toContain('pg_logical_emit_message');
  expect(versionsByAggregate(queue)).toEqual(inOrder(2, 2));
});

test("a slot that the server's cap invalidated is recovered from", async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  await o.write(2, 2);
  await superuser(`ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'`);
  await superuser('SELECT pg_reload_conf()');
  await eventually(async () => {
    for (const sql of ['SELECT pg_switch_wal()', 'CHECKPOINT']) await superuser(sql);
    return o.slots();
  }).toMatchObject([{ wal_status: 'lost' }]);
  await superuser('ALTER SYSTEM RESET ALL');
  await superuser('SELECT pg_reload_conf()');

  o.startRelay(QUICK);
  await untilArrived(queue, 4);
  await eventually(o.cdc).toMatchObject({ state: 'streaming', problem: 'The replication slot was invalidated.' });
  expect(versionsByAggregate(queue)).toEqual(inOrder(2, 2));
});

test('with no relay running, a slot over the cap is dropped and its events are kept', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  await o.write(50, 2);
  await guardSlot(o.db);
  expect((await o.signals()).cdc).toMatchObject({ streaming: true, capBytes: 10 * 1024 ** 3 });
  await wantCdc(o.db, 10_000);
  await runRetention(o.db);
  expect(await o.slots()).toEqual([]);
  await o.drain();
  expect(versionsByAggregate(queue)).toEqual(inOrder(50, 2));
});

test.each(['data-api', 'pg'] as const)('a relay that cannot stream, on %s, polls and says why', async (driver) => {
  const o = await cdcOutbox(driver);
  const queue = await o.subscribeQueue();
  await superuser(`ALTER ROLE ${o.relayRole} NOREPLICATION`);
  await o.enable();
  await o.write(2, 2);
  o.startRelay();
  await untilArrived(queue, 4);
  expect(versionsByAggregate(queue)).toEqual(inOrder(2, 2));
  expect((await o.signals()).cdc).toMatchObject({
    streaming: false,
    problem: expect.stringMatching(driver === 'pg' ? /replication role|WAL sender/ : /Data API/),
  });
  await eventually(o.slots).toEqual([]);
});

test('a relay that froze loses the slot to another, and can then write nothing', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  const { promise: thawed, resolve: thaw } = withResolvers();
  let frozen = false;
  const db = o.openAsRelay();
  const relay = o.startRelay({
    ...QUICK,
    db: { ...db, query: (...args) => (frozen ? thawed : Promise.resolve()).then(() => db.query(...args)) },
  });
  await o.untilConfirmed();
  const { token } = await o.cdc();
  frozen = true;
  const fault = aws.faults.inject({ kind: 'error', resource: queue.arn });
  await o.write(3, 2);
  o.startRelay(QUICK);
  await o.untilConfirmed();
  fault.lift();
  await untilArrived(queue, 6);
  await eventually(o.pending).toBe(0);

  expect(await o.isTrue(`outbox.queue_streamed($1, '[{"subscription": 1, "positions": [1]}]', '{}')`, [token])).toBe(
    false,
  );
  expect(await o.isTrue(`outbox.checkpoint_stream($1, 'FF/0', '{}', 'mark') IS NULL`, [token])).toBe(true);
  thaw();
  await relay.stop();
  expect(versionsByAggregate(queue)).toEqual(inOrder(3, 2));
  expect(await o.pending()).toBe(0);
});

test('a read under a lease that has just been lost does not let streamed events pass unread rows', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await insertEvent(o.db, 'a1');
  await o.enable();
  const [asked, allowed] = [withResolvers(), withResolvers()];
  const db = o.openAsRelay();
  async function query(sql: string, parameters) {
    if (sql.includes('outbox.exchange')) await Promise.all([asked.resolve(), allowed.promise]);
    return db.query(sql, parameters);
  }
  const add = vi.spyOn(Intake.prototype, 'add');
  onTestFinished(() => add.mockRestore());
  o.startRelay({ db: { ...db, query }, leaseSeconds: 60 });
  await asked.promise;
  await insertEvent(o.db, 'a1');
  await eventually(() => add.mock.calls).toHaveLength(1);
  // As the end of a backfill does.
  await o.db.query('UPDATE outbox.leases SET owner = NULL, token = token + 1');
  allowed.resolve();
  await untilArrived(queue, 2);
  expect(versionsByAggregate(queue)).toEqual(inOrder(1, 2));
});

test('a crash of the server loses nothing', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  o.startRelay(QUICK);
  await o.untilConfirmed();
  aws.faults.inject({ kind: 'latency', service: 'sqs', milliseconds: 50 });
  await o.write(4, 30);
  await eventually(() => arrived(queue).length).toBeGreaterThan(0);
  await server.crashAndRestart();
  aws.faults.liftAll();
  await o.write(4, 1);
  await untilArrived(queue, 124);
  expect(versionsByAggregate(queue)).toEqual(inOrder(4, 31));
  expect(await o.cdc()).toMatchObject({ state: 'streaming', problem: null });
});

function withResolvers() {
  let resolve = () => {};
  const promise = new Promise<void>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

test('maintenance finishes a disable that gave up on an open transaction, once that has ended', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  const open = await openClient(o.url);
  await open.query('BEGIN');
  await insertEvent(open, 'a1');
  await expect(disableCdc(o.db, { signal: AbortSignal.abort() })).rejects.toThrow('still waiting');
  const maintenance = o.openAsRelay();
  await guardSlot(maintenance);
  expect(await o.cdc()).toMatchObject({ state: 'streaming' });

  await open.query('COMMIT');
  await guardSlot(maintenance);
  expect(await o.slots()).toEqual([]);
  await o.drain();
  expect(versionsByAggregate(queue)).toEqual(inOrder(1, 1));
});
