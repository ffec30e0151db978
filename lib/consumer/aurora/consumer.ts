import { connectByEnvironment } from '../../database/connect.js';
import type { Database, Queryable, Transaction } from '../../database/database.js';
import { INBOX_TARGET_VARIABLE } from '../../database/target.js';
import { OutboxError } from '../../errors.js';
import type { EventDefinition } from '../../event/define-event.js';
import type { NewEvent } from '../../event/event.js';
import { enqueue } from '../../producer/enqueue.js';
import { type Consumer, createConsumer } from '../consumer.js';
import type { HandlerContext } from '../context.js';
import type { ConsumerOptions, ReceivedEvent } from '../options.js';
import { fromEnvironment } from '../options.js';
import type { Projection } from '../projection/projection.js';
import { auroraStore } from './store.js';

export interface AuroraContext extends HandlerContext {
  /** The transaction that holds the marker. What goes through it takes effect exactly once. */
  readonly tx: Transaction;
  /** Enqueues follow-up events in `tx`, with this event's trace context and correlation id. A rebuild skips it. */
  enqueue(events: NewEvent | readonly NewEvent[]): Promise<void>;
}

export interface AuroraConsumerOptions<Definition extends EventDefinition = never> extends ConsumerOptions<Definition> {
  /** @default the database that the construct gave this function, or `DATABASE_URL` */
  readonly database?: Database;
  /** Lets `outbox rebuild` fill a second copy. Its invariant reads through `db`. */
  readonly projection?: Projection<{ readonly db: Queryable }>;
}

/**
 * A Lambda handler whose writes commit in one transaction with an inbox marker.
 *
 * @example
 * export const handler = auroraConsumer(async (event, { tx }) => {
 *   await tx.query('INSERT INTO reservations (order_id) VALUES ($1)', [event.aggregateId]);
 * });
 */
export function auroraConsumer<Definition extends EventDefinition = never>(
  handler: (event: ReceivedEvent<NoInfer<Definition>>, context: AuroraContext) => unknown,
  options: AuroraConsumerOptions<Definition> = {},
): Consumer {
  let db = options.database;
  return createConsumer(
    options,
    async () => {
      if (!db && fromEnvironment('inboxTable')) {
        throw new OutboxError(
          'This subscription has a DynamoDB inbox. Use dynamoDbConsumer, or subscribe with Inbox.aurora().',
        );
      }
      db ??= connectByEnvironment(INBOX_TARGET_VARIABLE);
      return auroraStore(db);
    },
    async (event, context, tx: Transaction) => {
      const { correlationId, traceparent, tracestate } = context;
      const followUp = (next: NewEvent): NewEvent => {
        const trace = traceparent && !next.headers?.traceparent ? { traceparent, tracestate } : {};
        return { ...next, headers: { ...trace, correlationId, causationId: event.eventId, ...next.headers } };
      };
      const started: Promise<unknown>[] = [];
      await handler(event as ReceivedEvent<Definition>, {
        ...context,
        tx,
        enqueue(events) {
          if (context.rebuilding) return Promise.resolve();
          const enqueuing = enqueue(tx, [events].flat().map(followUp)).then(() => {});
          enqueuing.catch(() => {});
          started.push(enqueuing);
          return enqueuing;
        },
      });
      // The marker must not commit without a follow-up event, even one that the handler forgot to await.
      await Promise.all(started);
    },
  );
}
