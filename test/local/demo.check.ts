import { afterAll, expect, test } from 'vitest';
import { type Evidence, gatherEvidence } from '../../examples/shop/demo/evidence.js';
import { LocalShop } from '../../examples/shop/demo/shop.js';
import { playStory } from '../../examples/shop/demo/story.js';
import { brokenPromises, count, summarise } from '../../examples/shop/demo/summary.js';

const shop = await LocalShop.deploy();
afterAll(() => shop.stop());
await playStory(shop, () => {}, 5);
const sound = await gatherEvidence(shop);

test('after rollbacks, a dead relay and an outage, all four consumers have every event, and the inboxes absorbed repeats', () => {
  const [inventory, shipping, email, analytics] = sound.consumers.map(count);
  expect([inventory, shipping, email, analytics].map(({ delivered }) => delivered)).toEqual([18, 14, 14, 33]);
  expect(Math.min(inventory.absorbed, shipping.absorbed, email.repeated, analytics.repeated)).toBeGreaterThan(0);
  expect(summarise(sound)).toEqual({ exitCode: 0, text: expect.stringContaining('Every promise held') });
});

test('events that reach a queue in reverse break the promise of order', () => {
  const [inventory] = sound.consumers;
  const reversed: Evidence = { ...sound, consumers: [{ ...inventory, received: inventory.received.toReversed() }] };
  expect(brokenPromises(reversed)).toEqual([expect.stringMatching(/^Ordered: inventory/)]);
});

test('damage to the real tables and queues is found, named, and gives a failing exit code', async () => {
  const book = (order: string) =>
    `INSERT INTO shop.stock_movements (order_id, order_version, sku, quantity) VALUES ('${order}', 2, 'teapot', 1)`;
  for (const damage of [
    `DELETE FROM shop.stock_movements WHERE order_id = 'ord_2'`,
    book('ord_3'),
    // This order's card was declined.
    book('ord_5'),
    `UPDATE shop.orders SET status = 'PAID' WHERE order_id = 'ord_5'`,
  ]) {
    await shop.db.query(damage);
  }
  shop.local.queue('AnalyticsFeed').purge();

  const damaged = await gatherEvidence(shop);
  expect(brokenPromises(damaged)).toEqual([
    'Atomic: the events of ord_5 do not match its status.',
    'Atomic: inventory acted on 1 that were never committed.',
    'Never lost: inventory missed 1.',
    'Once in effect: inventory repeated 1.',
    'Never lost: analytics missed 33.',
  ]);
  expect(summarise(damaged)).toEqual({ exitCode: 1, text: expect.stringContaining('A promise broke') });
});
