import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { connect } from '../lib/database/connect.js';
import { runMaintenance } from '../lib/operations/maintenance.js';
import { relayConnectOptions } from '../lib/relay/options.js';
import { answerWithin } from '../lib/waiting.js';

const dynamoDb = new DynamoDBClient({ requestHandler: answerWithin(5000) });

export async function handler(): Promise<void> {
  const db = connect(undefined, relayConnectOptions());
  await runMaintenance(db, dynamoDb).finally(() => db.close());
}
