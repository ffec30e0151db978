import { expect, test } from 'vitest';
import { checkPartitions } from '../../lib/operations/doctor/partitions.js';
import { sealNow } from '../../lib/operations/partitions.js';
import { cdcOutbox } from '../cdc/support.js';
import { canDump, dump, restore } from '../operations/dumps.js';
import { insert } from '../producer/shop.js';
import { untilArrived } from '../support/aws.js';
import { argumentsFor, operatorOf, WAYS } from '../support/operator.js';
import { openClient } from '../support/postgres.js';
import { eventually, inOrder, insertEvent, outboxFor, versionsByAggregate } from '../support/relay.js';
import { partitioned } from './support.js';

test.each(WAYS)('with %s, the command converts in place, and the other commands see every partition', async (way) => {
  const o = await outboxFor();
  const { json, run, eventIds } = operatorOf(o.db, o.url, argumentsFor(way, o.url));
  await o.write(1, 2);
  const file = `SELECT DISTINCT pg_relation_filenode(tableoid) FROM outbox.events`;
  await o.db.query(`CREATE INDEX by_time ON outbox.events (created_at); GRANT SELECT (position) ON outbox.events TO PUBLIC;
    ALTER TABLE outbox.events ADD CHECK (schema_version < 9)`);
  const shape = `SELECT ARRAY(SELECT unnest(reloptions) ORDER BY 1) AS options, relchecks,
      has_column_privilege('public', oid, 'position', 'SELECT') AS granted,
      ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY indexrelid) AS indexes
    FROM pg_class c WHERE oid = 'outbox.events'::regclass`;
  const before = [await o.rows(file), await o.rows(shape)];
  expect(await json('partitions', 'enable')).toEqual({ partitioned: true, changed: true });
  expect(await json('partitions', 'enable')).toEqual({ partitioned: true, changed: false });
  expect([await o.rows(file), await o.rows(shape)]).toEqual(before);
  expect((await run('partitions')).stdout).toMatch(/are on[\s\S]*events_\d+ +sealed +20\d\d-.*MB\nevents +open/);

  await o.write(1, 1);
  expect(await eventIds()).toEqual(['order:a1:1', 'order:a1:2', 'order:a1:3']);
  expect((await json('events', 'list')).events).toHaveLength(3);
  await json('erase', 'order', 'a1', '--reason', 'asked', '--yes');
  expect(await o.rows('SELECT DISTINCT payload FROM outbox.events')).toEqual([{ payload: null }]);
  expect((await run('doctor')).stdout).toMatch(/ok +triggers\nok +grants\nok +positions\nok +ids/);
  expect(await json('partitions', 'disable')).toEqual({ partitioned: false, changed: true });
  expect((await json('audit')).acts.map(({ action }) => action)).toContain('partitions enable');
  await json('uninstall', '--yes');
});

test.each(['polling', 'CDC'])('with %s, sealing under load loses and reorders nothing', async (mode) => {
  const plain = await cdcOutbox();
  const queue = await plain.subscribeQueue();
  if (mode === 'CDC') await plain.enable();
  const relay = plain.startRelay();
  const writers = plain.keepWriting(4);
  await writers.moreRounds(3);
  const o = await partitioned(plain);
  for (let seals = 0; seals < 3; seals++) {
    await o.seal();
    await insert(o.db, { aggregate_id: 'a1', aggregate_version: 1 }, 'ON CONFLICT DO NOTHING');
    await writers.moreRounds(3);
  }
  const rounds = await writers.stop();
  await untilArrived(queue, 4 * rounds);
  await relay.stop();
  expect(versionsByAggregate(queue)).toEqual(inOrder(4, rounds));
  expect(relay.errors).toEqual([]);
  expect(await o.cdc()).toMatchObject({ state: mode === 'CDC' ? 'streaming' : 'off', problem: null });
});

test('a partition stays while its events are in the slot alone, and recovers them when the slot is lost', async () => {
  const o = await partitioned(await cdcOutbox());
  const queue = await o.subscribeQueue();
  await o.write(2, 1);
  await o.drain();
  await o.seal();
  await o.enable();
  await o.write(2, 1);
  await o.seal();
  await o.passDays(30);
  await o.maintain();
  expect([await o.pending(), await o.stored()]).toEqual([0, ['order:a1:2', 'order:a2:2']]);
  await o.rows('SELECT pg_drop_replication_slot(outbox.slot_name())');
  await o.maintain();
  await o.drain();
  expect(versionsByAggregate(queue)).toEqual(inOrder(2, 2));
});

test('behind a long transaction, sealing never asks for the lock that would hold producers up', async () => {
  const o = await partitioned(await outboxFor());
  const long = await openClient(o.url);
  await o.write(1, 1);
  await long.query('BEGIN');
  await insertEvent(long, 'long');
  let outcome: unknown;
  const sealing = o.rows('SELECT outbox.seal_partition(true) AS is').then(([row]) => (outcome = row.is));
  const producer = await openClient(o.url);
  while (!outcome) await producer.query('BEGIN; LOCK ONLY outbox.events IN ROW EXCLUSIVE MODE NOWAIT; COMMIT');
  expect(await sealing).toBe('busy');
  await long.query('COMMIT');
  expect(await sealNow(o.db)).toBe('sealed');
});

test('where transactions are slow, sealing waits longer for its lock', async () => {
  const o = await partitioned(await outboxFor());
  await o.write(1, 1);
  const [earlier, later] = [await openClient(o.url), await openClient(o.url)];
  const hold = (client, from: number, seconds: number) =>
    client.query(
      `SELECT pg_sleep(${from}); LOCK ONLY outbox.events IN ROW EXCLUSIVE MODE; SELECT pg_sleep(${seconds})`,
    );
  await eventually(async () => {
    const holding = [hold(earlier, 0, 0.35), hold(later, 0.25, 0.45)];
    const [{ outcome }] = await o.rows('SELECT outbox.seal_partition(true) AS outcome FROM pg_sleep(0.05)');
    await Promise.all(holding);
    return outcome;
  }).toBe('sealed');
});

test('doctor warns of an open partition that is long overdue', async () => {
  const o = await partitioned(await outboxFor());
  await o.write(1, 1);
  await o.passDays(1);
  expect(await checkPartitions(o.db)).toEqual([]);
  await o.passDays(2);
  expect(await checkPartitions(o.db)).toMatchObject([{ level: 'warning' }]);
  await o.maintain();
  expect(await checkPartitions(o.db)).toEqual([]);
});

test("a repeat of a sealed event passes a user's own checks", async () => {
  const o = await partitioned(await outboxFor());
  await o.db.query(
    `ALTER TABLE outbox.events ADD CHECK (payload <> 'null' AND headers IS NOT NULL AND schema_version = 2)`,
  );
  const event = { aggregate_id: 'a1', event_id: 'once', headers: '{"tenant": "t"}', schema_version: 2 };
  await insert(o.db, event);
  await o.seal();
  expect((await insert(o.db, event, 'ON CONFLICT DO NOTHING')).rowCount).toBe(0);
});

test("a user's own objects on the table are named and refused, and old events are still removed", async () => {
  const plain = await outboxFor();
  const { run } = operatorOf(plain.db, plain.url, ['--database-url', plain.url]);
  await plain.db.query(`CREATE VIEW recent AS SELECT event_id FROM outbox.events;
    CREATE TABLE notes (event_id text COLLATE "C" REFERENCES outbox.events (event_id));
    CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER mine AFTER INSERT ON outbox.events EXECUTE FUNCTION noop();
    CREATE POLICY own ON outbox.events USING (true);
    CREATE FUNCTION tally() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM outbox.events; END;
    CREATE UNIQUE INDEX one_per_key ON outbox.events ((headers ->> 'key'));
    ALTER TABLE outbox.events ADD CONSTRAINT unproven CHECK (schema_version < 9) NOT VALID;
    CREATE PUBLICATION warehouse FOR TABLE outbox.events`);
  const { code, stderr } = await run('partitions', 'enable');
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(
      /notes.*unproven.*tally.*one_per_key.*policy own.*warehouse.*view public.recent.*trigger mine/,
    ),
  ]);

  await plain.db.query(`DROP VIEW recent; DROP TABLE notes; DROP FUNCTION noop, tally CASCADE;
    DROP POLICY own ON outbox.events; DROP PUBLICATION warehouse;
    DROP INDEX outbox.one_per_key; ALTER TABLE outbox.events VALIDATE CONSTRAINT unproven`);
  const o = await partitioned(plain);
  await o.db.query('CREATE VIEW later AS SELECT event_id FROM outbox.events');
  await o.write(1, 1);
  await o.passDays(10);
  await expect(o.maintain()).rejects.toThrow('view public.later');
  expect(await o.stored()).toEqual([]);
});

test.runIf(canDump)('a dump of partitions restores, and carries on', async () => {
  const o = await partitioned(await outboxFor());
  await o.write(1, 1);
  await o.seal();
  await o.write(1, 1);
  const moved = await restore(await dump(o));
  expect(await sealNow(moved.db)).toBe('sealed');
  await insert(moved.db, { aggregate_id: 'a1', event_id: 'order:a1:1' }, 'ON CONFLICT (event_id) DO NOTHING');
  await moved.write(['a1']);
  expect(await moved.eventIds()).toEqual(['order:a1:1', 'order:a1:2', 'order:a1:3']);
});
