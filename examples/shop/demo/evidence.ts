import { DynamoDBClient, paginateScan } from '@aws-sdk/client-dynamodb';
import type { LocalShop } from './shop.js';

export interface OrderEvent {
  readonly orderId: string;
  readonly version: number;
}

/** What one consumer should have got, and what it did get. */
export interface ConsumerEvidence {
  readonly name: string;
  readonly kind: string;
  readonly hasInbox: boolean;
  readonly committed: readonly OrderEvent[];
  /** Every message that its queue took, repeats included, in order. */
  readonly received: readonly OrderEvent[];
  /** An entry for each time that an event took effect, in order where that is known. */
  readonly effects: readonly OrderEvent[];
}

export interface Evidence {
  readonly consumers: readonly ConsumerEvidence[];
  /** Orders whose events are not exactly those that their status implies. */
  readonly ordersAtOddsWithEvents: readonly string[];
  readonly wiringProblems: readonly string[];
}

const EVENTS = `
  SELECT aggregate_id AS "orderId", CAST(aggregate_version AS integer) AS version, event_type AS type
  FROM outbox.events`;
// Each booking writes a row for every item, so the first item's rows count the bookings.
const BOOKINGS = `
  SELECT order_id AS "orderId", CAST(order_version AS integer) AS version
  FROM shop.stock_movements JOIN shop.orders USING (order_id) WHERE sku = items -> 0 ->> 'sku' ORDER BY id`;
const ORDERS_AT_ODDS = `
  SELECT order_id FROM shop.orders FULL JOIN (
    SELECT aggregate_id AS order_id, string_agg(event_type, ' ' ORDER BY aggregate_version) AS history
    FROM outbox.events GROUP BY 1) events USING (order_id)
  WHERE NOT coalesce(history = CASE status
    WHEN 'PLACED' THEN 'OrderPlaced'
    WHEN 'PAID' THEN 'OrderPlaced OrderPaid'
    WHEN 'CANCELLED' THEN 'OrderPlaced OrderPaid OrderCancelled' END, false)`;

const fromEnvelope = (envelope: { subject: string; aggregateversion: string }): OrderEvent => ({
  orderId: envelope.subject,
  version: Number(envelope.aggregateversion),
});

/** Reads the database, the queues and each consumer's own records. It asks neither the relay nor an inbox. */
export async function gatherEvidence(shop: LocalShop): Promise<Evidence> {
  const { local, db } = shop;
  const { rows: events } = await db.query<OrderEvent & { type: string }>(EVENTS);
  const payments = events.filter(({ type }) => type === 'OrderPaid');
  const paymentOf = (id: string): OrderEvent =>
    payments.find(({ orderId }) => orderId === id) ?? { orderId: id, version: 0 };
  const received = (subscription: string) =>
    shop.local
      .queue(subscription)
      .arrivals.all.filter(({ deduplicated }) => !deduplicated)
      .map(({ body }) => fromEnvelope(JSON.parse(body)));

  const parcels: OrderEvent[] = [];
  const client = new DynamoDBClient(local.clientConfig);
  for await (const { Items = [] } of paginateScan({ client }, { TableName: local.resource('Shipments').ref })) {
    for (const item of Items) parcels.push(...Array(Number(item.parcels?.N)).fill(paymentOf(item.orderId?.S ?? '')));
  }
  const receipts = local
    .function('Shop/Email')
    .logs.filter((line) => line.includes('Receipt sent'))
    .map((line) => paymentOf(JSON.parse(line).orderId));
  const feed = local
    .queue('AnalyticsFeed')
    .messages()
    .map(({ body }) => fromEnvelope(JSON.parse(body).detail));

  return {
    consumers: [
      {
        name: 'inventory',
        kind: 'Aurora inbox, strict',
        hasInbox: true,
        committed: events.filter(({ type }) => type !== 'OrderPlaced'),
        received: received('inventory'),
        effects: (await db.query<OrderEvent>(BOOKINGS)).rows,
      },
      {
        name: 'shipping',
        kind: 'DynamoDB inbox',
        hasInbox: true,
        committed: payments,
        received: received('shipping'),
        effects: parcels,
      },
      {
        name: 'email',
        kind: 'plain SQS handler',
        hasInbox: false,
        committed: payments,
        received: received('email'),
        effects: receipts,
      },
      { name: 'analytics', kind: 'EventBridge', hasInbox: false, committed: events, received: feed, effects: feed },
    ],
    ordersAtOddsWithEvents: (await db.query<{ order_id: string }>(ORDERS_AT_ODDS)).rows.map((row) => row.order_id),
    wiringProblems: local.problems,
  };
}
