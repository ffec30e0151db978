import { describe, expect, test } from 'vitest';
import { runRetention } from '../../lib/operations/retention.js';
import { openDatabase } from '../support/drivers.js';
import { useOperator, WAYS } from '../support/operator.js';
import { openClient, uniqueName } from '../support/postgres.js';
import { eventually, insertEvent } from '../support/relay.js';

describe.each(WAYS)('by %s', (way) => {
  const cli = useOperator(way);
  const age = (days: number) =>
    cli.db.query('UPDATE outbox.events SET created_at = created_at - make_interval(days => $1)', [days]);
  const addMarker = (id: string, expiresIn: string) =>
    cli.db.query(`INSERT INTO outbox.inbox_markers VALUES ('orders', $1, '', now() + $2::interval)`, [id, expiresIn]);
  const pinFromSecond = `INSERT INTO outbox.pins SELECT 'audit', position FROM outbox.events WHERE event_id = 'order:b:1'`;
  async function keptAfterRun() {
    await cli.json('retention', 'run', '--yes');
    return cli.eventIds();
  }

  test('a subscription from the beginning is told when retention has removed events', async () => {
    const warning = async (name: string) =>
      (await cli.run('subscribe', name, '--event-bus', 'bus', '--from', 'beginning')).stderr;
    expect(await warning('whole')).toBe('');
    await cli.json('unsubscribe', 'whole', '--discard', '--reason', 'done', '--yes');
    await cli.write(['a']);
    await age(8);
    expect(await keptAfterRun()).toEqual([]);
    expect(await warning('partial')).toContain('Retention has removed older events');
  });

  test('events go after seven days and markers when they expire, and versions carry on', async () => {
    await cli.write(['a', 'b']);
    await age(2);
    await cli.write(['a']);
    await age(6);
    await addMarker('old', '-1 s');
    await addMarker('new', '1 day');
    expect((await cli.run('retention')).stdout).toBe('Delivered events are kept for 7d.\nCleanup is 1d behind.\n');
    expect((await cli.run('retention', 'run')).stderr).toMatch(/older than 7d.*add --yes/);
    expect((await cli.run('retention', 'run', '--yes')).stdout).toBe('Removed 2 events and 1 inbox marker.\n');
    await cli.write(['b']);
    expect(await cli.eventIds()).toEqual(['order:a:2', 'order:b:2']);
    expect(await cli.json('retention', 'show')).toMatchObject({ behindSeconds: 0, markersBehindSeconds: 0 });
  });

  test('shortening retention needs consent, and lengthening it does not', async () => {
    await cli.write(['a']);
    await age(2);
    expect(await cli.json('retention', 'set', '2 weeks')).toEqual({ retentionSeconds: 14 * 86_400 });
    expect((await cli.run('retention', 'set', '1d')).stderr).toMatch(/from 14d to 1d.*add --yes/);
    expect(await keptAfterRun()).toEqual(['order:a:1']);
    expect((await cli.run('retention', 'set', '90d')).stderr).toMatch(/take effect twice.*add --yes/);
    await cli.json('retention', 'set', '1d', '--yes');
    expect(await keptAfterRun()).toEqual([]);
  });

  test('a pending or parked event stays however old it is, and goes once it is delivered', async () => {
    await cli.subscribe();
    await cli.write(['parked', 'parked', 'sent']);
    await cli.park(['order:parked:1']);
    await cli.drain();
    await cli.write(['pending']);
    await age(4000);
    expect(await keptAfterRun()).toEqual(['order:parked:1', 'order:parked:2', 'order:pending:1']);

    await cli.json('retry', 'orders', '--all');
    expect(await cli.drain()).toEqual({ delivered: 3 });
    expect(await keptAfterRun()).toEqual([]);
  });

  // The rest is the same on both drivers, and runs on the stricter one.
  if (way !== '--stack') return;

  test('an event that is queued again under a later turn stays', async () => {
    await cli.write(['a', 'b']);
    await cli.subscribe();
    await cli.db.query(
      `INSERT INTO outbox.deliveries (subscription_id, lane, turn, position, aggregate_key, generation)
       SELECT s.id, lane, nextval('outbox.positions'), position, aggregate_key, 1
       FROM outbox.events, outbox.subscriptions s WHERE aggregate_id = 'a'`,
    );
    await age(30);
    expect(await keptAfterRun()).toEqual(['order:a:1']);
  });

  test('a pin keeps every event from its position on, even before it has committed', async () => {
    await cli.write(['a', 'b', 'c']);
    await age(30);
    const pinning = await openClient(cli.url);
    await pinning.query(`BEGIN; ${pinFromSecond}`);
    expect(await keptAfterRun()).toEqual(['order:a:1', 'order:b:1', 'order:c:1']);
    await pinning.query('COMMIT');
    expect(await keptAfterRun()).toEqual(['order:b:1', 'order:c:1']);
    expect((await cli.run('retention')).stdout).toMatch(/23d behind, held by the pin audit/);
    await cli.db.query('DELETE FROM outbox.pins');
    expect(await keptAfterRun()).toEqual([]);
  });

  test('a removed subscription keeps the events that it would need to catch up', async () => {
    await cli.subscribe();
    await cli.json('unsubscribe', 'orders', '--yes');
    await cli.write(['a']);
    await age(30);
    expect(await keptAfterRun()).toEqual(['order:a:1']);
    await cli.json('unsubscribe', 'orders', '--discard', '--reason', 'retired', '--yes');
    expect(await keptAfterRun()).toEqual([]);
  });

  test('an event that commits after retention has passed its position is removed later', async () => {
    const slow = await openClient(cli.url);
    await slow.query('BEGIN');
    await insertEvent(slow, 'slow');
    await cli.write(['a']);
    await age(30);
    expect(await keptAfterRun()).toEqual([]);
    await slow.query('COMMIT');
    await age(30);
    expect(await keptAfterRun()).toEqual([]);
  });

  test("with the relay's access alone, small batches get past any number of stuck events", async () => {
    const role = uniqueName('relay');
    await cli.db.query(`CREATE ROLE ${role} LOGIN PASSWORD 'secret'`);
    await cli.json('grant', role, 'relay');
    await cli.subscribe('stuck', '--aggregate-type', 'order');
    await cli.write(Array(30).fill('a'));
    for (const id of 'abcde') await insertEvent(cli.db, id, '{}', 'user');
    await age(30);
    const db = openDatabase(
      way === '--stack' ? 'data-api' : 'pg',
      Object.assign(new URL(cli.url), { username: role }).href,
    );
    expect(await runRetention(db, { batchSize: 2 })).toEqual({ events: 5, markers: 0, finished: true });
    expect(await cli.eventIds()).toHaveLength(30);
  });

  test('a standalone relay removes old events and expired markers', async () => {
    await cli.write(['a']);
    await age(30);
    await addMarker('old', '-1 s');
    const relay = cli.start(['relay']);
    await eventually(() => cli.rows('SELECT 1 FROM outbox.events UNION SELECT 1 FROM outbox.inbox_markers')).toEqual(
      [],
    );
    relay.stop();
    await relay.done;
  });
});
