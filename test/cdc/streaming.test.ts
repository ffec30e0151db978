import { expect, onTestFinished, test, vi } from 'vitest';
import { setPaused } from '../../lib/operations/flow.js';
import { findSubscription } from '../../lib/operations/subscriptions.js';
import { CdcRelay } from '../../lib/relay/cdc/cdc-relay.js';
import { arrived, aws, untilArrived } from '../support/aws.js';
import { outbox } from '../support/cli.js';
import { openClient } from '../support/postgres.js';
import { eventually, inOrder, insertEvent, rejectEvents, seeded, versionsByAggregate } from '../support/relay.js';
import { cdcOutbox, superuser } from './support.js';

const QUICK = { leaseSeconds: 3 };

test('committed events go from the slot to the queue, and nobody writes a delivery row', async () => {
  const o = await cdcOutbox();
  const all = await o.subscribeQueue('all');
  const users = await o.subscribeQueue('users', { aggregateTypes: ['user'] });
  const rowsWritten = await o.countRowsWritten();
  await o.enable();
  const relay = o.startRelay({ leaseSeconds: 60 });
  await o.untilConfirmed();

  const [late, undone] = [await openClient(o.url), await openClient(o.url)];
  await late.query('BEGIN');
  await insertEvent(late, 'late');
  await undone.query('BEGIN');
  await insertEvent(undone, 'undone');
  await undone.query('ROLLBACK');
  await o.write(3, 3);
  await untilArrived(all, 9);
  await o.untilConfirmed();
  await late.query('COMMIT');
  await insertEvent(o.db, 'u', '{}', 'user');
  await untilArrived(all, 11);
  await untilArrived(users, 1);
  await relay.stop();

  expect(versionsByAggregate(all)).toEqual({ ...inOrder(3, 3), late: [1], u: [1] });
  expect(versionsByAggregate(users)).toEqual({ u: [1] });
  expect(await rowsWritten()).toBe(0);
  expect(relay.errors).toEqual([]);
  expect((await o.signals()).subscriptions.map(({ pending }) => pending)).toEqual([0, 0]);
});

test('a streamed message is the same, byte for byte, as one read from the table', async () => {
  const o = await cdcOutbox();
  await o.db.query(
    `ALTER ROLE ${o.relayRole} SET TimeZone = 'Asia/Kathmandu'; ALTER ROLE ${o.relayRole} SET DateStyle = 'German'`,
  );
  const streamed = await o.subscribeQueue('streamed');
  await o.enable();
  o.startRelay(QUICK);
  await o.untilConfirmed();
  await o.db.query(`INSERT INTO outbox.events (aggregate_type, aggregate_id, aggregate_version, event_type, payload, headers, created_at) VALUES
    ('order', '1', 9007199254740993, 'A', '{"n": 9223372036854775807, "d": 0.123456789012345678901234567890}', '{"traceparent": "t"}', '2027-01-02 03:04:05Z'),
    ('order', '1', NULL, 'B', '"😀 \uFFFF \\"\\\\"', NULL, '2027-01-02 03:04:05.12Z'),
    ('order', '2', NULL, 'C', to_jsonb(repeat('é', 400000)), NULL, now())`);
  await untilArrived(streamed, 3);
  await insertEvent(o.db, '\uFEFFfirst of a file', 'null');
  await untilArrived(streamed, 4);
  const polled = await o.subscribeQueue('polled', { from: 'beginning' });
  await untilArrived(polled, 4);

  const bodies = (queue) => queue.arrivals.all.map(({ body }) => body).sort();
  expect(bodies(streamed)).toEqual(bodies(polled));
  expect(bodies(streamed).join()).toContain('9223372036854775807');
});

test('a dead destination and a paused one hold no WAL, delay no other, and get everything in order afterwards', async () => {
  const o = await cdcOutbox();
  const [dead, paused, healthy] = [
    await o.subscribeQueue('dead'),
    await o.subscribeQueue('paused'),
    await o.subscribeQueue('healthy'),
  ];
  await o.enable();
  const fault = aws.faults.inject({ kind: 'error', resource: dead.arn });
  o.startRelay({ leaseSeconds: 1.5 });
  await o.untilConfirmed();
  const pausedOne = await findSubscription(o.db, 'paused');
  await setPaused(o.db, pausedOne, true, 'test');
  await o.write(20, 3);
  await untilArrived(healthy, 60);
  await o.untilConfirmed();
  expect([await o.pending(), arrived(dead), arrived(paused)]).toEqual([120, [], []]);

  fault.lift();
  await setPaused(o.db, pausedOne, false, 'test');
  await o.write(20, 2);
  for (const queue of [dead, paused, healthy]) {
    await untilArrived(queue, 100);
    expect(versionsByAggregate(queue)).toEqual(inOrder(20, 5));
  }
});

test('a poison event is parked, holds no WAL, and keeps back only its own aggregate until it is retried', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  const fault = rejectEvents(({ id }) => id === 'order:a3:2');
  const first = o.startRelay(QUICK);
  await o.untilConfirmed();
  await o.write(5, 3);
  await eventually(() => o.rows('SELECT event_id FROM outbox.parked')).toEqual([{ event_id: 'order:a3:2' }]);
  await o.write(5, 1);
  await o.untilConfirmed();
  await first.stop();
  o.startRelay(QUICK);
  await o.untilConfirmed();
  await o.write(5, 1);
  await untilArrived(queue, 21);
  await o.untilConfirmed();
  expect(versionsByAggregate(queue)).toEqual({ ...inOrder(5, 5), a3: [1] });

  fault.lift();
  expect((await outbox('retry', 'orders', '--all', '--yes', '--database-url', o.url)).code).toBe(0);
  await o.write(5, 1);
  await untilArrived(queue, 30);
  expect(versionsByAggregate(queue)).toEqual(inOrder(5, 6));
});

test('order survives the detours while entries fail, answers are lost and connections are cut', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  const random = seeded(11);
  const failing = aws.faults.inject({ kind: 'fail-entries', entries: () => random() < 0.05 });
  aws.faults.inject({ kind: 'lose-answer', service: 'sqs', when: () => random() < 0.02 });
  const relays = [o.startRelay(QUICK), o.startRelay(QUICK)];
  const load = o.keepWriting(8);
  for (const which of [`backend_type = 'walsender'`, 'true']) {
    await o.untilConfirmed();
    await superuser(
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '${o.relayRole}' AND ${which}`,
    );
  }
  await load.moreRounds(10);
  const rounds = await load.stop();
  await eventually(() => failing.hits).toBeGreaterThan(0);
  aws.faults.liftAll();
  await untilArrived(queue, 8 * rounds);

  expect(versionsByAggregate(queue)).toEqual(inOrder(8, rounds));
  expect(relays.flatMap(({ errors }) => errors)).not.toEqual([]);
  expect(await o.cdc()).toMatchObject({ state: 'streaming', problem: null });
});

test('a scheduled relay hands the slot to its successor, and nothing is sent twice', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  const load = o.keepWriting(4);
  let relay = o.startRelay({ kind: 'scheduled' });
  for (let turn = 0; turn < 4; turn++) {
    await o.untilConfirmed();
    const successor = o.startRelay({ kind: 'scheduled' });
    await relay.done;
    expect(relay.errors).toEqual([]);
    relay = successor;
  }
  const rounds = await load.stop();
  await untilArrived(queue, 4 * rounds);
  expect(versionsByAggregate(queue)).toEqual(inOrder(4, rounds));
  expect(queue.arrivals.count).toBe(4 * rounds);
});

test('a leaving relay that has no lanes left keeps the stream until it has recorded what it sent', async () => {
  const o = await cdcOutbox();
  await o.enable();
  const beat = (relay: string) => o.rows(`SELECT outbox.heartbeat($1, 'scheduled', 60, false, false, 0)`, [relay]);
  const claims = (relay: string) => o.isTrue('outbox.claim_stream($1) IS NOT NULL', [relay]);
  await beat('old');
  expect(await claims('old')).toBe(true);
  await beat('new');
  await beat('old');
  expect(await claims('new')).toBe(false);
  await o.rows(`SELECT outbox.checkpoint_stream(token, NULL, '{}', NULL) FROM outbox.cdc`);
  expect(await claims('new')).toBe(true);
});

test('a relay that starts afresh after an error lets go of the stream, which another may by then be meant to read', async () => {
  const o = await cdcOutbox();
  await o.enable();
  const beat = (relay: string, afresh = false) =>
    o.rows(`SELECT outbox.heartbeat($1, 'standalone', 60, false, $2, 0)`, [relay, afresh]);
  const claims = (relay: string) => o.isTrue('outbox.claim_stream($1) IS NOT NULL', [relay]);
  for (const relay of ['first', 'second']) await beat(relay);
  expect([await claims('second'), await claims('first')]).toEqual([true, false]);
  await beat('second', true);
  expect(await claims('first')).toBe(true);
});

test('a transaction larger than the relay may hold goes to the to-do list in portions', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  await o.db.query(`INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)
    SELECT 'order', 'a' || a, 'Changed', to_jsonb(repeat('x', 500000)) FROM generate_series(1, 100) a`);
  await o.db.query(
    'ALTER TABLE outbox.deliveries ADD written_in xid8; ALTER TABLE outbox.deliveries ALTER written_in SET DEFAULT pg_current_xact_id()',
  );
  aws.faults.inject({ kind: 'error', resource: queue.arn });
  o.startRelay();
  await o.untilConfirmed();

  const portions = await o.rows('SELECT count(*)::integer FROM outbox.deliveries GROUP BY written_in::text');
  expect(portions.reduce((sum, { count }) => sum + count, 0)).toBe(100);
  // The sender's 16 MiB and the 8 MiB that may wait, of 50 MB.
  expect(Math.max(...portions.map(({ count }) => count))).toBeLessThanOrEqual(50);
});

test('an idle outbox in a busy cluster holds no WAL', async () => {
  const o = await cdcOutbox();
  await o.subscribeQueue();
  await o.enable();
  o.startRelay({ leaseSeconds: 0.6 });
  await o.db.query('CREATE TABLE busy AS SELECT generate_series(1, 50000)');
  await superuser('CREATE TABLE busy_elsewhere AS SELECT generate_series(1, 50000)');
  const [{ lsn }] = await o.rows('SELECT pg_current_wal_lsn() AS lsn');

  // The server moves a slot's start only to a checkpoint, or to a record that it writes every 15 seconds.
  const released = () =>
    superuser('CHECKPOINT').then(() =>
      o.isTrue('SELECT restart_lsn >= $1 FROM pg_replication_slots WHERE slot_name = outbox.slot_name()', [lsn]),
    );
  await eventually(released).toBe(true);
});

/** Returns a function that moves this process's monotonic clock on by 31 seconds. */
function skippableClock() {
  const now = performance.now.bind(performance);
  let skipped = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + skipped);
  onTestFinished(() => clock.mockRestore());
  return () => {
    skipped += 31_000;
  };
}

test('a replication connection that goes silent is given up, and its events still arrive', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  const skip = skippableClock();
  const relay = o.startRelay(QUICK);
  await o.untilConfirmed();
  const [{ active_pid: sender }] = await o.slots();
  process.kill(sender, 'SIGSTOP');
  try {
    await o.write(2, 2);
    // Two checkpoints later, the relay has asked the frozen server for an answer.
    for (let checkpoints = 0; checkpoints < 2; checkpoints++) {
      const version = async () => (await o.rows('SELECT xmin::text FROM outbox.cdc'))[0].xmin;
      await eventually(version).not.toBe(await version());
    }
    skip();
    await eventually(() => relay.errors.join()).toContain('gone silent');
  } finally {
    process.kill(sender, 'SIGCONT');
  }
  await untilArrived(queue, 4);
  expect(versionsByAggregate(queue)).toEqual(inOrder(2, 2));
});

test('a relay that hands over without having read one commit falls back to polling, so no transaction is begun for ever', async () => {
  const o = await cdcOutbox();
  const queue = await o.subscribeQueue();
  await o.enable();
  await o.write(2, 2);
  const skip = skippableClock();
  // Its slot gives nothing, as while a huge transaction is decoded.
  const db: any = { query: (sql, values) => o.db.query(sql, values), signIn: () => new Promise(() => {}) };
  const relay = new CdcRelay({ db }, 'slow', new Map(), () => {});
  const beat = (leads: boolean): any => ({ cdc: { state: 'streaming', leads }, source: 'test', relayCount: 1 });
  await relay.follow(beat(true), 0);
  skip();
  await relay.follow(beat(false), 0);
  await relay.close();

  expect(await o.cdc()).toMatchObject({ state: 'stopping', problem: expect.stringContaining('took longer') });
  await o.drain();
  expect(versionsByAggregate(queue)).toEqual(inOrder(2, 2));
});
