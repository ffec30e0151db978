import { ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { describe, expect, test } from 'vitest';
import { linkTo } from '../../lib/operations/consumer-link.js';
import { build, verify } from '../../lib/operations/rebuild/build.js';
import { findRebuild, startRebuild } from '../../lib/operations/rebuild/record.js';
import { findSubscription } from '../../lib/operations/subscriptions.js';
import { outbox } from '../support/cli.js';
import { openDatabase } from '../support/drivers.js';
import { openClient } from '../support/postgres.js';
import { eventually, seeded } from '../support/relay.js';
import { accounts, ledger } from './ledger.js';

describe.each(['aurora', 'dynamodb'])('with the %s inbox', (kind) => {
  test('rebuilds from history, then from a snapshot, survive a crash at each step while writes go on', async () => {
    const shop = await ledger(kind);
    const ids = accounts(8);
    for (let round = 1; round <= 3; round++) await shop.deposit(ids, round);
    await shop.deliver();
    shop.startRelay();
    const random = seeded(7);
    let deposits = 24;
    let shown = await shop.asReader();

    // Between any two calls to the consumer there is a write, and the queue is worked only now and then.
    async function goOn() {
      await shop.deposit([ids[Math.floor(random() * ids.length)]], ++deposits);
      if (random() < 0.3) expect(await shop.consume(shop.take())).toBe(0);
    }
    async function settle() {
      await eventually(shop.pending).toBe(0);
      expect(await shop.consume(shop.take())).toBe(0);
    }
    /** Crashes just after each kind of step has first taken effect, and repeats the command until it is through. */
    async function throughCrashes(...args: string[]) {
      const crashed = new Set();
      shop.hooks.around = async ({ outboxControl, request }, answer) => {
        if (outboxControl === 'describe') return answer();
        await goOn();
        const result = await answer();
        const seen = await shop.asReader();
        for (const id of ids) expect(seen[id]).toBeGreaterThanOrEqual(shown[id]);
        const { rows } = await shop.db.query('SELECT state, events > 0 AS begun FROM outbox.rebuilds');
        const step = JSON.stringify([outboxControl, request.live, rows]);
        if (crashed.has(step)) return result;
        crashed.add(step);
        throw new Error('Crashed');
      };
      for (;;) {
        const { code, stderr, answer } = await shop.run('rebuild', '--yes', ...args);
        if (code === 0) return { ...answer, crashes: crashed.size };
        expect(stderr).toMatch(/Crashed/);
      }
    }

    for (const source of ['history', 'snapshot']) {
      const built = await throughCrashes('--switch');
      expect(built).toMatchObject({ source, verified: true, switched: true });
      expect(built.crashes).toBeGreaterThanOrEqual(5);
      await settle();
      shop.hooks.around = async ({ outboxControl }, answer) => {
        const result = await answer();
        if (outboxControl === 'setCopies') throw new Error('Crashed');
        return result;
      };
      expect((await shop.run('rebuild', '--finish', '--yes')).stderr).toMatch(/Crashed/);
      shop.hooks.around = (_, answer) => answer();
      expect(await shop.must('rebuild', '--finish')).toMatchObject({ live: built.space });

      await goOn();
      await settle();
      shown = await shop.asReader();
      expect(shown).toEqual(await shop.authority());
      expect(await shop.removeOldEvents()).toBeGreaterThan(0);
    }
    expect(shop.mails).toHaveLength(deposits);
    expect(new Set(shop.mails).size).toBe(deposits);
    expect(await shop.rows('SELECT 1 FROM outbox.pins UNION SELECT 1 FROM outbox.snapshot_rows')).toEqual([]);
  });

  test('a switch mends a wrong view and can be undone, and the hand-over runs each effect once', async () => {
    const shop = await ledger(kind);
    await shop.deposit(['a', 'b'], 5);
    shop.hooks.beforeWrite = (event) => void Object.assign(event, { payload: 500 });
    await shop.deliver();
    shop.hooks.beforeWrite = () => {};

    const { space } = await shop.must('rebuild');
    expect(await shop.asReader()).toEqual({ a: 500, b: 500 });
    await shop.must('rebuild', '--switch');
    await shop.deposit(['a']);
    await shop.deliver();
    expect(await shop.asReader()).toEqual({ a: 6, b: 5 });
    expect((await shop.run('rebuild', '--cancel', '--yes')).stderr).toMatch(/--undo/);
    await shop.must('rebuild', '--undo');
    expect(await shop.asReader()).toEqual({ a: 501, b: 500 });

    // The new copy gets this one from history, while its mail has yet to be sent.
    await shop.deposit(['b']);
    await shop.must('rebuild', '--switch');
    expect((await shop.run('rebuild', '--finish', '--yes', '--wait', '0')).stderr).toMatch(/would lose their effects/);
    // Nor while it is hidden in the queue, as after a failed attempt.
    await shop.drain();
    await new SQSClient().send(new ReceiveMessageCommand({ QueueUrl: shop.queue.url, VisibilityTimeout: 600 }));
    expect((await shop.run('rebuild', '--finish', '--yes', '--wait', '0')).stderr).toMatch(/would lose their effects/);
    await shop.deliver();

    // This one is mailed, fails in the new copy, and comes again after the old copy is retired.
    await shop.deposit(['a']);
    await shop.drain();
    const bodies = shop.take();
    shop.hooks.beforeWrite = (_, context) => expect(context).toMatchObject({ rebuilding: false });
    expect(await shop.consume(bodies)).toBe(1);
    shop.hooks.beforeWrite = () => {};
    await shop.must('rebuild', '--finish');
    expect(await shop.consume(bodies)).toBe(0);

    expect(await shop.asReader()).toEqual({ a: 7, b: 6 });
    expect(shop.mails.sort()).toEqual(['a:1', 'a:2', 'a:3', 'b:1', 'b:2'].map((id) => `account:${id}`));
    expect((await findSubscription(shop.db, 'ledger')).space).toBe(space);
  });
});

test('a snapshot covers rows without events, aggregates without rows, and a transaction that commits late', async () => {
  const shop = await ledger();
  await shop.deposit(['kept', 'closed'], 5);
  await shop.db.query(`DELETE FROM accounts WHERE id = 'closed'; INSERT INTO accounts VALUES ('legacy', 40)`);
  await shop.deliver();
  const late = await openClient(shop.url);
  await late.query('BEGIN');
  await shop.deposit(['late'], 3, late);
  await shop.deposit(['kept']);

  const rebuilding = shop.must('rebuild', '--from', 'snapshot', '--switch');
  await eventually(() => shop.rows('SELECT state FROM outbox.rebuilds')).toEqual([{ state: 'seeding' }]);
  await late.query('COMMIT');
  await rebuilding;
  await shop.db.query(`INSERT INTO outbox.events (aggregate_type, aggregate_id, aggregate_version, event_type, payload)
    VALUES ('account', 'legacy', 0, 'Deposited', '2')`);
  await shop.deposit(['closed'], 9);
  await shop.deliver();
  expect(await shop.asReader()).toEqual({ kept: 6, late: 3, legacy: 42, closed: 9 });
});

test('a rebuild keeps its history, names a failing event, and switches to no copy that differs', async () => {
  const shop = await ledger();
  await shop.deposit(accounts(3));
  await shop.deliver();
  expect((await shop.run('rebuild')).stderr).toMatch(
    /FROM accounts; -- outbox rebuild reads this\n[\s\S]*your database privileges.*--yes/,
  );

  shop.hooks.beforeWrite = ({ aggregateId }) => expect(aggregateId).not.toBe('a1');
  expect((await shop.run('rebuild', '--yes')).stderr).toMatch(/Event "account:a1:1" failed/);
  expect(await shop.removeOldEvents()).toBe(0);
  shop.hooks.beforeWrite = (event) => void Object.assign(event, { payload: 7 });
  const { code, answer } = await shop.run('rebuild', '--switch');
  expect(code).toBe(1);
  expect(answer.verification.differences).toMatchObject([{ aggregateId: 'a1', problem: '7 is not 1' }]);
  expect(await shop.asReader()).toEqual(await shop.authority());

  await shop.must('rebuild', '--cancel');
  expect(await shop.removeOldEvents()).toBe(3);
  expect((await shop.run('rebuild', '--from', 'history')).stderr).toMatch(/History is gone.*--from snapshot/);
});

test('a consumer or a snapshot query that is unfit is refused with the cause', async () => {
  const shop = await ledger();
  await shop.deposit(['a']);
  const row = (type, id) => `SELECT '${type}' aggregate_type, ${id} aggregate_id, 'Opening' event_type, 1 payload`;
  for (const [change, cause] of [
    [{ isProjection: false }, /no projection/],
    [{ ordering: 'any' }, /strict or latest/],
    [{ subscription: 'other' }, /not the consumer of ledger/],
    [{ snapshot: undefined }, /Give the projection a snapshot query/],
    [{ snapshot: 'SELECT id FROM accounts' }, /aggregate_type does not exist/],
    [{ snapshot: `${row('account', `'a'`)} FROM generate_series(1, 2)` }, /"a" has more than one row/],
    [{ snapshot: row('account', 'NULL') }, /empty aggregate_type/],
    [{ snapshot: row('Account', `'a'`) }, /written as in the events/],
    [{ snapshot: `${row('account', 'rolname')} FROM pg_authid` }, /GRANT SELECT ON/],
  ] as const) {
    shop.hooks.around = async (_, answer) => ({ ...(await answer()), ...change });
    expect((await shop.run('rebuild', '--from', 'snapshot', '--yes')).stderr).toMatch(cause);
  }
});

test('over the Data API, large events and a consumer that is short of time still give the whole view', async () => {
  const shop = await ledger('aurora', { ordering: 'latest', projection: { invariant: undefined } });
  await shop.deposit(accounts(120));
  const large = 'é😀"'.repeat(100_000);
  await shop.db.query(
    `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload) VALUES ('account', 'a0', 'Noted', $1)`,
    [JSON.stringify(large)],
  );
  const notes = [];
  let expired = false;
  shop.hooks.beforeWrite = async (event, { signal }) => {
    if (event.eventType === 'Noted') notes.push(event.payload) && Object.assign(event, { payload: 0 });
    if (expired || event.aggregateId !== 'a20') return;
    await new Promise((resolve) => signal.addEventListener('abort', resolve));
    expired = true;
  };
  let fills = 0;
  const send = (call) =>
    shop.consumer(call, {
      getRemainingTimeInMillis: () => (call.outboxControl === 'fill' && !expired ? 300 * ++fills : 60_000),
    });
  const db = openDatabase('data-api', shop.url);
  const link = await linkTo(db, await findSubscription(db, 'ledger'), send);

  await startRebuild(link, 'history', 'tester');
  const rebuild = await build(link, await findRebuild(db, link.subscription));
  expect(await verify(link, rebuild, 10)).toMatchObject({ compared: 120, diverged: 0 });
  expect(notes).toEqual([large]);
  expect(await shop.rows('SELECT count(*)::integer, max(balance) FROM balances')).toEqual([{ count: 120, max: 1 }]);
});

test('a transaction that commits after later ones is not missed, and a failure in a shared one applies nothing twice', async () => {
  const shop = await ledger();
  const late = await openClient(shop.url);
  await late.query('BEGIN');
  await shop.deposit(['late'], 3, late);
  await shop.deposit(accounts(40));
  let calls = 0;
  shop.hooks.beforeWrite = () => expect(++calls).not.toBe(20);

  const rebuilding = shop.must('rebuild', '--switch');
  await eventually(() => shop.rows('SELECT state FROM outbox.rebuilds')).toHaveLength(1);
  await late.query('COMMIT');
  expect((await rebuilding).verification).toMatchObject({ compared: 41, diverged: 0 });
  expect(await shop.rows('SELECT events::integer FROM outbox.rebuilds')).toEqual([{ events: 41 }]);
  expect(await shop.asReader()).toEqual(await shop.authority());
});

test('what a retired copy held goes with it, and a view whose history was erased is rebuilt from the snapshot', async () => {
  const shop = await ledger();
  await shop.deposit(['a']);
  await shop.deposit(['a']);
  await shop.drain();
  await shop.consume(shop.take().slice(1));
  const erase = () => outbox('erase', 'account', 'a', '--reason', 'asked', '--yes', '--database-url', shop.url);
  expect((await erase()).stderr).toMatch(/held for ledger/);
  await shop.must('rebuild', '--switch');
  await shop.must('rebuild', '--finish', '--wait', '0');
  expect((await erase()).stdout).toMatch(/Erased 2/);

  expect(await shop.must('rebuild', '--switch')).toMatchObject({ source: 'snapshot' });
  expect(await shop.asReader()).toEqual({ a: 2 });
});

test('a subscription stays strict while its inbox holds events', async () => {
  const shop = await ledger();
  await shop.deposit(['a']);
  await shop.deposit(['a']);
  await shop.drain();
  const [first, second] = shop.take();
  await shop.consume([second]);
  await expect(shop.subscribeQueue('ledger')).rejects.toThrow('outbox held ledger');
  await shop.consume([first]);
  await shop.subscribeQueue('ledger');
  expect(await findSubscription(shop.db, 'ledger')).toMatchObject({ strictOrder: false });
});
