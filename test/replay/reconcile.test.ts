import { describe, expect, test } from 'vitest';
import { linkTo } from '../../lib/operations/consumer-link.js';
import { takeSnapshot } from '../../lib/operations/reconcile/snapshot.js';
import { runRetention } from '../../lib/operations/retention.js';
import { findSubscription } from '../../lib/operations/subscriptions.js';
import { outbox, outboxJson } from '../support/cli.js';
import { openDatabase } from '../support/drivers.js';
import { operatorOf } from '../support/operator.js';
import { ledger } from './ledger.js';

const findings = ({ differences }) => Object.fromEntries(differences.map((each) => [each.aggregateId, each.finding]));
const about = (id: string) => (body: string) => JSON.parse(body).subject === id;

describe.each(['aurora', 'dynamodb'])('with the %s inbox', (kind) => {
  test('lag is told from a lost event, a broken invariant and a consumer that is ahead', async () => {
    const shop = await ledger(kind);
    await shop.deposit(['fine', 'lost', 'wrong', 'ahead', 'unsent']);
    await shop.deliver();
    expect(await shop.must('reconcile')).toMatchObject({ compared: 5, diverged: 0, lagging: 0, differences: [] });

    await shop.deposit(['lost', 'ahead']);
    await shop.drain();
    expect(await shop.must('reconcile', '--wait', '0')).toMatchObject({ diverged: 0, lagging: 2 });
    await shop.consume(shop.take().filter(about('ahead')));
    await shop.db.query(`UPDATE outbox.aggregates SET last_version = 1 WHERE aggregate_id = 'ahead';
      UPDATE accounts SET balance = 9 WHERE id = 'wrong'`);
    await shop.deposit(['unsent', 'new']);

    const { code, answer } = await shop.run('reconcile', '--wait', '0');
    expect(code).toBe(1);
    expect(answer).toMatchObject({ compared: 6, diverged: 3, lagging: 2, missing: 1 });
    expect(findings(answer)).toEqual({
      ahead: 'ahead',
      lost: 'behind',
      wrong: 'invariant',
      unsent: 'lagging',
      new: 'lagging',
    });
    expect(answer.differences[1]).toMatchObject({ authorityVersion: '2', consumerVersion: '1' });
    expect(await shop.rows('SELECT * FROM outbox.snapshot_rows')).toEqual([]);
  });

  test('a consumer without versions is compared by its markers, for the events that it was sent', async () => {
    const shop = await ledger(kind, { ordering: 'any', projection: null, eventTypes: ['Deposited'] });
    await shop.deposit(['earlier']);
    await shop.db.query(
      'DELETE FROM outbox.deliveries; UPDATE outbox.subscriptions SET start_position = outbox.last_position()',
    );
    await shop.deposit(['a', 'b']);
    await shop.deposit(['a', 'b']);
    await shop.write(1, 1, 'filtered');
    await shop.drain();
    await shop.consume(shop.take().filter((body) => JSON.parse(body).id !== 'account:b:1'));

    expect((await shop.run('reconcile', '--wait', '0')).answer).toMatchObject({
      unit: 'event',
      compared: 4,
      differences: [{ aggregateId: 'b', finding: 'behind', problem: 'lacks event account:b:1' }],
    });
  });
});

test('an event that arrives during the wait, or during the invariant, is no difference', async () => {
  const shop = await ledger();
  await shop.deposit(['slow', 'busy']);
  await shop.drain();
  const bodies = shop.take();
  await shop.consume(bodies.filter(about('busy')));
  shop.hooks.around = async ({ outboxControl }, answer) => {
    if (outboxControl !== 'observe') return answer();
    await shop.deposit(['busy']);
    await shop.deliver();
    return answer().finally(() => shop.consume(bodies));
  };
  expect(await shop.must('reconcile')).toMatchObject({ diverged: 0, lagging: 0, unchecked: 1 });
});

test('without the handler at hand it reads the inbox itself, and prints a table', async () => {
  const shop = await ledger('aurora', { ordering: 'latest', projection: null });
  await shop.deposit(['a', 'b']);
  await shop.drain();
  await shop.consume(shop.take().filter(about('a')));
  const { code, stdout } = await outbox('reconcile', 'ledger', '--database-url', shop.url, '--wait', '0s');
  expect(code).toBe(1);
  expect(stdout).toMatch(/Compared 2 aggregates with ledger: 1 diverged, 0 lagging[\s\S]*account +b +behind +1 +-/);
});

test("retention removes the copy of the user's rows that a killed comparison left, and no rebuild's", async () => {
  const shop = await ledger();
  await shop.deposit(['a', 'b']);
  const subscription = await findSubscription(shop.db, 'ledger');
  await takeSnapshot(await linkTo(shop.db, subscription, shop.consumer), true);
  shop.hooks.beforeWrite = () => expect.unreachable();
  expect((await shop.run('rebuild', '--from', 'snapshot', '--yes')).code).toBe(1);
  const asRelay = openDatabase('pg', shop.relayUrl);
  async function keptAfterRetention() {
    await runRetention(asRelay, { batchSize: 1 });
    return (await shop.rows('SELECT snapshot_id FROM outbox.snapshot_rows ORDER BY 1')).map((row) => row.snapshot_id);
  }

  expect(await keptAfterRetention()).toEqual([1, 1, 2, 2]);
  await shop.db.query(`UPDATE outbox.snapshots SET used_at = used_at - interval '25 hours'`);
  expect(await keptAfterRetention()).toEqual([2, 2]);
  expect(await shop.rows('SELECT id FROM outbox.snapshots')).toEqual([{ id: 2 }]);
});

test.each(['any', 'latest'])('under %s, an event that an operator discarded is no divergence', async (ordering) => {
  const shop = await ledger('aurora', { ordering, projection: null });
  await shop.deposit(['a']);
  await shop.deliver();
  await shop.deposit(['a']);
  await operatorOf(shop.db, shop.url, []).park(['account:a:2']);
  await outboxJson('discard', 'ledger', '--all', '--reason', 'refused', '--yes', '--database-url', shop.url);
  expect(await shop.must('reconcile', '--wait', '0')).toMatchObject({ diverged: 0, lagging: 0 });
});

test('a replay gives versions to a consumer that has turned from any to latest, and applies nothing twice', async () => {
  const shop = await ledger('aurora', { ordering: 'latest', projection: null });
  await shop.deposit(['a']);
  await shop.drain();
  await shop.db.query(`SELECT outbox.inbox_receive('ledger', $1, 'any')`, shop.take());
  expect((await shop.run('reconcile', '--wait', '0')).answer).toMatchObject({ diverged: 1 });
  await outboxJson('replay', 'ledger', '--all', '--yes', '--database-url', shop.url);
  await shop.deliver();
  expect([(await shop.must('reconcile')).diverged, shop.mails]).toEqual([0, []]);
});
