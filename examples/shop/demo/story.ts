import pLimit from 'p-limit';
import type { CheckoutRequest } from '../handlers/checkout.js';
import { type LocalShop, until } from './shop.js';

type Say = (line: string) => void;

// Longer than the dead relay's leases, and than the five minutes for which SQS itself drops a repeat.
const MINUTES_WITHOUT_RELAY = 6;

/** Puts the shop through an ordinary day, a relay's death and an outage, with this many orders in each. */
export async function playStory(shop: LocalShop, say: Say, ordersPerAct: number): Promise<void> {
  for (const [index, act] of [ordinaryDay, relayDies, queueGoesDown].entries()) {
    const orders = Array.from({ length: ordersPerAct }, (_, offset) => `ord_${index * ordersPerAct + offset + 1}`);
    await act(shop, orders, say);
  }
}

async function ordinaryDay(shop: LocalShop, orders: string[], say: Say): Promise<void> {
  say('\n1. Orders are placed and paid, and some cards are declined');
  const declined = orders.filter((_, index) => index % 5 === 4);
  const paid = orders.filter((order) => !declined.includes(order));
  const cancelled = paid.filter((_, index) => index % 4 === 0);
  await checkout(shop, orders.map(place));
  await checkout(shop, paid.map(pay));
  await checkout(shop, cancelled.map(cancel));
  for (const orderId of declined) {
    const refusal = await checkout(shop, [{ action: 'pay', orderId, card: 'declined' }]).catch(String);
    if (!refusal?.includes('The card was declined')) throw new Error(refusal ?? 'A declined card was accepted.');
  }
  await shop.settle();
  say(`   ${orders.length} placed, ${paid.length} paid, ${cancelled.length} cancelled`);
  say(`   ${declined.length} payments rolled back after they had enqueued their event`);
}

async function relayDies(shop: LocalShop, orders: string[], say: Say): Promise<void> {
  say('\n2. The relay dies between sending and acknowledging');
  const { local } = shop;
  await checkout(shop, orders.map(place));
  await shop.settle();

  // A held call is carried out when its fault is lifted, though by then nobody is left to hear the answer.
  const queues = ['inventory', 'shipping', 'email'].map((name) => shop.local.queue(name));
  const arrivals = () => [...queues, local.queue('AnalyticsFeed')].map((queue) => queue.arrivals.count);
  const before = arrivals();
  const holds = [
    ...queues.map(({ arn }) => local.aws.faults.inject({ kind: 'hang', operation: 'SendMessageBatch', resource: arn })),
    local.aws.faults.inject({ kind: 'hang', operation: 'PutEvents' }),
  ];
  await checkout(shop, orders.map(pay));
  await until(() =>
    check(
      holds.every(({ hits }) => hits > 0),
      'The relay is not sending to every subscription.',
    ),
  );
  local.pauseSchedules();
  await local.function('Relay').kill();
  local.aws.faults.liftAll();
  await until(() =>
    check(
      arrivals().every((count, index) => count > (before[index] ?? 0)),
      'No held call arrived.',
    ),
  );
  await until(() =>
    check(
      queues.every((queue) => queue.messages().length === 0),
      'A consumer is stuck.',
    ),
  );
  const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);
  say(`   SIGKILL, with ${sum(arrivals()) - sum(before)} messages accepted but still pending in the outbox`);

  await local.advanceMinutes(MINUTES_WITHOUT_RELAY);
  local.resumeSchedules();
  await shop.settle();
  say(
    `   ${MINUTES_WITHOUT_RELAY} simulated minutes later, too late for SQS to drop repeats, a new relay sent them again`,
  );
}

async function queueGoesDown(shop: LocalShop, orders: string[], say: Say): Promise<void> {
  say("\n3. Inventory's queue goes down and comes back");
  const outage = shop.local.aws.faults.inject({ kind: 'error', resource: shop.local.queue('inventory').arn });
  await checkout(shop, orders.map(place));
  await checkout(shop, orders.map(pay));
  await checkout(shop, orders.filter((_, index) => index % 2 === 0).map(cancel));
  await shop.settle('inventory');
  await until(() => check(outage.hits > 0, "The relay is not trying inventory's queue."));
  say(
    `   checkout and the other consumers carried on, while ${(await shop.pending()).inventory} events waited in the outbox`,
  );
  outage.lift();
  await shop.settle();
  say(`   after ${outage.hits} failed calls the queue came back, and the backlog drained unaided`);
}

const items = [
  { sku: 'teapot', quantity: 1 },
  { sku: 'cup', quantity: 4 },
];
const place = (orderId: string): CheckoutRequest => ({
  action: 'place',
  orderId,
  email: `${orderId}@example.com`,
  items,
});
const pay = (orderId: string): CheckoutRequest => ({ action: 'pay', orderId });
const cancel = (orderId: string): CheckoutRequest => ({ action: 'cancel', orderId });

async function checkout({ local }: LocalShop, requests: CheckoutRequest[]): Promise<undefined> {
  await pLimit(2).map(requests, (request) => local.function('Checkout').invoke(request));
}

function check(condition: boolean, otherwise: string): void {
  if (!condition) throw new Error(otherwise);
}
