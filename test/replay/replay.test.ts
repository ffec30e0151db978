import { describe, expect, test } from 'vitest';
import { runRetention, setRetention } from '../../lib/operations/retention.js';
import { arrived, aws, untilArrived } from '../support/aws.js';
import { outbox, outboxJson } from '../support/cli.js';
import { DRIVERS } from '../support/drivers.js';
import { openClient } from '../support/postgres.js';
import { eventually, inOrder, insertEvent, outboxFor, rejectEvents, versionsByAggregate } from '../support/relay.js';

async function setUp(driver?) {
  const box = await outboxFor(driver);
  const args = (more) => ['replay', 'orders', '--database-url', box.url, ...more];
  return {
    ...box,
    replay: (...more) => outboxJson(...args(more), '--yes'),
    tryReplay: (...more) => outbox(...args(more)),
    async removeOldEvents() {
      await setRetention(box.db, 0);
      return (await runRetention(box.db)).events;
    },
  };
}

describe.each(DRIVERS)('over %s', (driver) => {
  test('a relay that starts later sends a replay in order, under the original ids, past deduplication', async () => {
    const box = await setUp(driver);
    const queue = await box.subscribeQueue();
    const other = await box.subscribeQueue('other');
    await box.write(30, 10);
    await box.drain();
    const first = arrived(queue);

    expect(await box.replay('--all')).toMatchObject({ events: 300, resumed: false });
    expect(await box.replay('--all')).toMatchObject({ events: 300, resumed: true });
    expect((await outboxJson('status', '--database-url', box.url)).subscriptions[0].pending).toBe(300);
    await box.drain();

    const byId = (a, b) => a.id.localeCompare(b.id);
    expect(arrived(queue).slice(300).sort(byId)).toEqual(first.sort(byId));
    const twice = Object.entries(inOrder(30, 10)).map(([id, versions]) => [id, [...versions, ...versions]]);
    expect(versionsByAggregate(queue)).toEqual(Object.fromEntries(twice));
    expect(arrived(other)).toHaveLength(300);
    expect((await box.replay('--status')).replays).toMatchObject([{ state: 'done', events: 300, sent: 300 }]);
    expect(await box.rows('SELECT * FROM outbox.pins')).toEqual([]);
  });
});

test('filters combine, and neither a dry run nor a refused command sends anything', async () => {
  const box = await setUp();
  await box.db.query(
    `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload, created_at) VALUES
       ('order', 'a,1', 'Placed', '1', '2026-01-01Z'), ('order', 'a,1', 'Paid', '2', '2026-01-02Z'),
       ('order', 'b', 'Placed', '3', '2026-01-03Z'), ('user', 'b', 'Joined', '4', '2026-01-04Z'),
       ('secret', 'c', 'Placed', '5', '2026-01-05Z')`.replaceAll("Z'", " 00:00Z'"),
  );
  const queue = await box.subscribeQueue('orders', { aggregateTypes: ['order', 'user'] });
  const counted = async (...filters) => (await box.replay(...filters, '--dry-run')).events;

  expect(await counted('--all')).toBe(4);
  expect(await counted('--since', '2026-01-02', '--until', '2026-01-04')).toBe(2);
  expect(await counted('--aggregate-id', 'a,1')).toBe(2);
  expect(await counted('--aggregate-id', 'b', '--aggregate-type', 'user')).toBe(1);
  expect((await box.tryReplay('--all')).stderr).toMatch(/sends 4 events.*add --yes/);
  expect((await box.tryReplay('--yes')).stderr).toMatch(/Say which events/);
  expect((await box.tryReplay('--since', '1h', '--until', '2h')).stderr).toMatch(/earlier than --until/);
  expect((await box.tryReplay('--all', '--since', '1h')).code).toBe(2);
  expect(await box.replay('--event-type', 'Unknown')).toEqual({ name: 'orders', events: 0 });

  await box.replay('--event-type', 'Placed');
  await box.replay('--aggregate-type', 'user');
  await box.drain();
  expect(
    arrived(queue)
      .map(({ data }) => data)
      .sort(),
  ).toEqual([1, 3, 4]);
});

test('a replay waits behind the parked and pending events of an aggregate, and the others go on', async () => {
  const box = await setUp();
  await box.write(20, 5);
  const queue = await box.subscribeQueue();
  await insertEvent(box.db, 'a1');
  await insertEvent(box.db, 'a1');
  rejectEvents(({ id }) => id === 'order:a1:6');
  await box.replay('--all');
  await box.drain();

  const { a1, ...others } = inOrder(20, 5);
  expect(versionsByAggregate(queue)).toEqual(others);
  expect((await box.replay('--status', '--wait')).replays).toMatchObject([{ sent: 95, parked: 7 }]);

  aws.faults.liftAll();
  await box.db.query('UPDATE outbox.set_aside SET due_at = now(), parked_at = NULL');
  await box.drain();
  expect(versionsByAggregate(queue).a1).toEqual([6, 7, ...a1, 6, 7]);
});

test('a limited replay lets live events pass, keeps its history, and goes on where a relay stopped', async () => {
  const box = await setUp();
  await box.write(100, 10);
  const queue = await box.subscribeQueue();
  await box.replay('--all', '--rate', '0.001');
  expect(await box.removeOldEvents()).toBe(0);

  const relay = box.startRelay();
  await untilArrived(queue, 1);
  await insertEvent(box.db, 'live');
  expect((await untilArrived(queue, 2)).map(({ subject }) => subject)).toEqual(['a1', 'live']);
  await relay.stop();
  expect(await box.removeOldEvents()).toBe(1);

  expect(await box.replay('--all', '--rate', '1,000,000')).toMatchObject({ resumed: true });
  await box.drain();
  expect(versionsByAggregate(queue)).toEqual({ ...inOrder(100, 10), live: [1] });
  expect(await box.removeOldEvents()).toBe(1000);
});

test('only a portion is queued while the broker takes nothing, and cancelling leaves the rest unsent', async () => {
  const box = await setUp();
  await box.write(500, 2);
  const queue = await box.subscribeQueue();
  await box.replay('--all');
  const feed = async () => (await box.rows(`SELECT outbox.feed_replay('orders') AS step`))[0].step;
  expect([await feed(), await feed()]).toEqual(['fed', 'waiting']);
  const queued = await box.pending();
  expect(queued).toBeLessThanOrEqual(100);

  expect(await box.replay('--cancel')).toMatchObject({ cancelled: 1 });
  box.startRelay();
  await eventually(box.pending).toBe(0);
  expect(arrived(queue)).toHaveLength(queued);
  expect(await box.rows('SELECT * FROM outbox.pins')).toEqual([]);
  expect(await box.rows('SELECT action FROM outbox.audit_log ORDER BY id')).toEqual([
    { action: 'replay' },
    { action: 'replay --cancel' },
  ]);
});

test('history that is gone is named and nothing is sent, while what is whole can still be replayed', async () => {
  const box = await setUp();
  await box.write(1, 2, 'old');
  await box.removeOldEvents();
  await box.db.query('SELECT pg_sleep(0.002)');
  await box.write(1, 1, 'old');
  await box.write(1, 2, 'new');
  const queue = await box.subscribeQueue();

  for (const filter of [['--all'], ['--since', '1h'], ['--aggregate-id', 'old1'], ['--all', '--dry-run']]) {
    const { code, stderr } = await box.tryReplay(...filter, '--yes');
    expect(code).toBe(1);
    expect(stderr).toMatch(/history is gone, so nothing was sent.*"old1"/);
  }
  await box.drain();
  expect(arrived(queue)).toEqual([]);

  const since = /--since (\S+),/.exec((await box.tryReplay('--all')).stderr)?.[1];
  expect((await box.replay('--since', since, '--dry-run')).events).toBe(3);
  expect((await box.replay('--aggregate-id', 'new1', '--dry-run')).events).toBe(2);
  await box.replay('--all', '--partial');
  await box.drain();
  expect(versionsByAggregate(queue)).toEqual({ old1: [3], new1: [1, 2] });
});

test('a replay holds back while a working consumer has a backlog, so a live event does not wait behind it', async () => {
  const box = await setUp();
  await box.write(20, 1);
  const queue = await box.subscribeQueue();
  for (let n = 0; n <= 1000; n++) {
    queue.send({ MessageBody: '{}', MessageGroupId: `g${n}`, MessageDeduplicationId: `g${n}` });
  }
  await queue.receive({ visibilitySeconds: 600 });
  let looks = 0;
  aws.faults.inject({ kind: 'throttle', operation: 'GetQueueAttributes', when: () => ++looks < 0 });
  await box.replay('--all');
  box.startRelay();
  await insertEvent(box.db, 'live');
  await eventually(() => looks > 1 || queue.arrivals.count > 1002).toBe(true);
  expect((await untilArrived(queue, 1002)).slice(1001)).toMatchObject([{ subject: 'live' }]);

  queue.purge();
  await untilArrived(queue, 1022);
});

test('a relay that may not measure the queue says so once, and still sends the replay', async () => {
  const box = await setUp();
  await box.write(150, 1);
  const queue = await box.subscribeQueue();
  aws.faults.inject({ kind: 'error', operation: 'GetQueueAttributes', error: 'AccessDenied', status: 403 });
  await box.replay('--all');
  const relay = box.startRelay();
  await untilArrived(queue, 150);
  expect(relay.errors.map(String)).toEqual([expect.stringContaining('sqs:GetQueueAttributes')]);
});

test('repeating a replay that says how long ago changes its rate, and starts no second one', async () => {
  const box = await setUp();
  await box.write(2, 1);
  await box.subscribeQueue();
  await box.replay('--since', '2h', '--rate', '1');
  expect(await box.replay('--since', '2h', '--rate', '50')).toMatchObject({ resumed: true });
  expect(await box.replay('--since', '3h')).toMatchObject({ resumed: false });
  const rates = await box.rows('SELECT events_per_second AS rate FROM outbox.replays ORDER BY id');
  expect(rates).toEqual([{ rate: 50 }, { rate: null }]);
  expect((await box.tryReplay('--cancel')).stderr).toMatch(/2 replays.*add --yes/);
});

test('a replay can be started in a copy that came without its sequences', async () => {
  const box = await setUp();
  await box.write(1, 1);
  await box.subscribeQueue();
  await box.replay('--all');
  await box.db.query('ALTER TABLE outbox.replays ALTER id RESTART');
  await outboxJson('restored', '--nothing-lost', '--database-url', box.url);
  expect(await box.replay('--aggregate-id', 'a1')).toMatchObject({ id: 2 });
});

test('a discard takes the replayed event that was parked, not a live one that commits ahead of it', async () => {
  const box = await setUp();
  const queue = await box.subscribeQueue();
  await insertEvent(box.db, 'a');
  await box.drain();
  const late = await openClient(box.url);
  await late.query('BEGIN');
  await insertEvent(late, 'a');
  await box.replay('--all');
  rejectEvents(({ id }) => id === 'order:a:1');
  box.startRelay();
  const parked = () => box.rows('SELECT event_id FROM outbox.parked');
  await eventually(parked).toEqual([{ event_id: 'order:a:1' }]);
  await late.query('COMMIT');
  await eventually(() => box.rows('SELECT FROM outbox.deliveries WHERE aside <> 0')).toHaveLength(2);
  expect(await parked()).toEqual([{ event_id: 'order:a:1' }]);
  await outboxJson('discard', 'orders', '--all', '--reason', 'refused', '--yes', '--database-url', box.url);
  await untilArrived(queue, 2);
  expect(versionsByAggregate(queue)).toEqual({ a: [1, 2] });
});

test("under SERIALIZABLE, a lagging sequence that repeats a replay's turn refuses the event", async () => {
  const box = await setUp();
  await box.subscribeQueue();
  await insertEvent(box.db, 'a');
  await box.db.query(`
    INSERT INTO outbox.deliveries (subscription_id, lane, turn, position, aggregate_key, generation)
    SELECT 1, lane, outbox.last_position() + 1, 1, 1, 1 FROM generate_series(0, 15) lane`);
  const producer = await openClient(box.url);
  await producer.query('BEGIN ISOLATION LEVEL SERIALIZABLE');
  await expect(insertEvent(producer, 'b')).rejects.toThrow('lags behind');
});
