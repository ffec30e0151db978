import { listHeldInAurora } from '../consumer/aurora/upkeep.js';
import type { HeldEvent } from '../consumer/held.js';
import type { Queryable } from '../database/database.js';
import { answerWithin } from '../waiting.js';
import { inPages } from './json-rows.js';
import type { Subscription } from './subscriptions.js';

/** The events that a subscription's inbox holds, longest held first. An inbox that is not named is taken to be here. */
export async function listHeld(db: Queryable, { space, inbox }: Subscription, limit: number): Promise<HeldEvent[]> {
  if (inbox?.type !== 'dynamodb') {
    return inPages(db, limit, (size, _, offset) => listHeldInAurora(db, space, size, offset));
  }
  const { DynamoDBClient } = await import('@aws-sdk/client-dynamodb');
  const { listHeldInDynamoDb } = await import('../consumer/dynamodb/upkeep.js');
  const client = new DynamoDBClient({ requestHandler: answerWithin(10_000) });
  return listHeldInDynamoDb(client, inbox.tableName, space, limit).finally(() => client.destroy());
}
