import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { ShopStack } from '../../examples/shop/stack.js';
import { connect } from '../../lib/database/connect.js';
import { runRetention, setRetention } from '../../lib/operations/retention.js';
import { OutboxStack } from '../../lib/stacks/outbox-stack.js';
import { outboxJson } from '../support/cli.js';
import { deployApp, eventually, newApp } from '../support/local.js';
import { openClient } from '../support/postgres.js';

const app = newApp();
const { outbox } = new OutboxStack(app, 'Outbox');
new ShopStack(app, 'Shop', { outbox });
const local = await deployApp(app);
const db = connect(local.database().url);
afterAll(() => db.close());
const summary = local.function('Shop/OrderSummary');
for (const other of ['Inventory', 'Shipping', 'Email']) local.function(`Shop/${other}`).pausePolling();

const rows = async (sql: string) => (await db.query<any>(sql)).rows;
const run = (command: string, ...args: string[]) =>
  outboxJson(command, 'order-summary', '--stack', 'Outbox', '--yes', ...args);
const mails = () => summary.logs.flatMap((line) => /"Summary mailed","orderId":"(\w+)"/.exec(line)?.[1] ?? []);
const UNITS = `(SELECT sum((item ->> 'quantity')::integer)::integer FROM jsonb_array_elements(items) item) AS units`;

let placed = 0;
async function trade() {
  const checkout = (request) => local.function('Shop/Checkout').invoke(request);
  const orderId = `ord_${++placed}`;
  await checkout({ action: 'place', orderId, email: 'a@example.com', items: [{ sku: 'tea', quantity: placed }] });
  if (placed > 2) await checkout({ action: 'pay', orderId: `ord_${placed - 2}` });
  if (placed > 4 && placed % 2 === 0) await checkout({ action: 'cancel', orderId: `ord_${placed - 4}` });
}

/** Repeats `step` until the returned function is called. */
function continuously(step: () => Promise<unknown>) {
  let going = true;
  const done = (async () => {
    while (going) await step();
  })();
  done.catch(() => {});
  const stop = () => {
    going = false;
    return done;
  };
  onTestFinished(stop);
  return stop;
}

/** Kills the command while part of the new copy is written and the rest waits on a lock. */
async function killMidway() {
  const blocker = await openClient(local.database().url);
  await blocker.query('SELECT pg_advisory_lock(1)');
  const args = ['bin/outbox.ts', 'rebuild', 'order-summary', '--stack', 'Outbox', '--yes', '--switch'];
  const command = spawn(process.execPath, ['--import', 'tsx', ...args], { stdio: 'ignore' });
  onTestFinished(() => void command.kill('SIGKILL'));
  const halfBuilt = `SELECT FROM shop.order_summary_copies JOIN outbox.rebuilds USING (space),
    pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted`;
  await eventually(async () => expect(await rows(halfBuilt)).not.toEqual([]));
  command.kill('SIGKILL');
  await once(command, 'exit');
  await blocker.query('SELECT pg_advisory_unlock(1)');
}

test("with outbox.bundling, the shop's functions hold the Data API driver and not pg", () => {
  const bundles = readdirSync(app.outdir, { recursive: true, encoding: 'utf8' }).filter((f) => f.endsWith('index.mjs'));
  const code = bundles.map((file) => readFileSync(join(app.outdir, file), 'utf8')).join();
  expect([code.includes('client-rds-data'), code.includes('node_modules/pg')]).toEqual([true, false]);
});

test("the shop's order summaries are rebuilt under writes, from history and from a snapshot, killed each time", async () => {
  await db.query(`
    CREATE FUNCTION shop.stall() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
      IF NEW.order_id = 'ord_5' AND NEW.space IN (SELECT space FROM outbox.rebuilds) THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
      RETURN NEW;
    END $$;
    CREATE TRIGGER stall BEFORE INSERT ON shop.order_summary_copies FOR EACH ROW EXECUTE FUNCTION shop.stall()`);
  void local.function(outbox.relay.function).fireSchedule({ timeoutSeconds: 900 });
  const settle = () =>
    eventually(async () => {
      expect(await rows('SELECT FROM outbox.deliveries')).toEqual([]);
      expect(local.queue('order-summary').messages()).toEqual([]);
    });
  while (placed < 12) await trade();
  await settle();

  for (const source of ['history', 'snapshot']) {
    // The live copy is wrong, so only a switch can make the view right.
    await db.query(`UPDATE shop.order_summary_copies SET units = -1`);
    const before = placed;
    const stopReading = continuously(async () => {
      const [seen] =
        await rows(`SELECT count(*)::integer AS orders, count(*) FILTER (WHERE units = -1)::integer AS wrong
        FROM shop.order_summaries WHERE substr(order_id, 5)::integer <= ${before}`);
      await db.query('SELECT pg_sleep(0.04)');
      expect(seen.orders).toBe(before);
      expect([0, before]).toContain(seen.wrong);
    });
    const stopTrading = continuously(() => trade().then(() => db.query('SELECT pg_sleep(0.1)')));

    await killMidway();
    expect(await run('rebuild', '--switch')).toMatchObject({ source, verified: true, switched: true });
    await run('rebuild', '--finish');
    await stopTrading();
    await stopReading();
    await settle();

    expect(placed).toBeGreaterThan(before);
    expect(await rows('SELECT * FROM shop.order_summaries ORDER BY 1')).toEqual(
      await rows(`SELECT order_id, status, ${UNITS} FROM shop.orders ORDER BY 1`),
    );
    await setRetention(db, 0);
    expect((await runRetention(db)).events).toBeGreaterThan(0);
  }
  expect(await run('reconcile')).toMatchObject({ compared: placed, diverged: 0, lagging: 0 });
  expect(mails().sort()).toEqual(Array.from({ length: placed }, (_, index) => `ord_${index + 1}`).sort());
  expect(local.problems).toEqual([]);
}, 120_000);
