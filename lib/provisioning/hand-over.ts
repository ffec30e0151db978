import {
  ConditionalCheckFailedException,
  DescribeTableCommand,
  DynamoDBClient,
  PutItemCommand,
  paginateScan,
  ResourceNotFoundException,
} from '@aws-sdk/client-dynamodb';
import type { Message } from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import { INBOX_TABLE } from '../consumer/settings.js';
import { sqsAttributes, toLetter } from '../operations/dead-letters/letter.js';
import { isMissingQueue, queueDepth, withSqs } from '../operations/queues.js';
import { answerWithin } from '../waiting.js';

const RECEIVERS = 8;
const WRITERS = 50;

/** Moves every message to another FIFO queue, each group in order. A queue that was deleted has none. */
export async function moveMessages(from: string, to: string, signal: AbortSignal): Promise<void> {
  const depth = () =>
    queueDepth(from).catch((error: unknown) => (isMissingQueue(error) ? null : Promise.reject(error)));
  if ((await depth()) === null) return;
  await withSqs(from, async (client, sdk) => {
    const receive = new sdk.ReceiveMessageCommand({
      QueueUrl: from,
      MaxNumberOfMessages: 10,
      VisibilityTimeout: 60,
      // Without a wait SQS asks only some of its servers.
      WaitTimeSeconds: 1,
      MessageAttributeNames: ['All'],
      MessageSystemAttributeNames: ['MessageGroupId'],
    });
    async function move(message: Message): Promise<void> {
      const letter = toLetter(message);
      await client.send(
        new sdk.SendMessageCommand({
          QueueUrl: to,
          MessageBody: letter.body,
          MessageAttributes: sqsAttributes(letter),
          MessageGroupId: letter.groupId,
          MessageDeduplicationId: `#moved:${letter.messageId}`,
        }),
      );
      await client.send(new sdk.DeleteMessageCommand({ QueueUrl: from, ReceiptHandle: message.ReceiptHandle }));
    }
    // SQS gives a group to one receiver at a time.
    async function drain(): Promise<void> {
      const { Messages = [] } = await client.send(receive, { abortSignal: signal });
      for (const message of Messages) await move(message);
      if (Messages.length > 0) return drain();
    }
    // The depth counts what a consumer of the old queue is still working on, and may give back.
    do await Promise.all(Array.from({ length: RECEIVERS }, drain));
    while (await depth());
  });
}

/** Copies an inbox's markers, progress and held events, without undoing later progress in the new table. */
export async function copyInbox(from: string, to: string, signal: AbortSignal): Promise<void> {
  const client = new DynamoDBClient({ requestHandler: answerWithin(10_000) });
  const unless = (expected: new (...given: never[]) => Error) => (error: unknown) => {
    if (!(error instanceof expected)) throw error;
  };
  try {
    if (!(await client.send(new DescribeTableCommand({ TableName: from })).catch(unless(ResourceNotFoundException)))) {
      return;
    }
    for await (const { Items = [] } of paginateScan({ client }, { TableName: from, ConsistentRead: true })) {
      await pLimit(WRITERS).map(Items, (Item) => {
        const put = new PutItemCommand({
          TableName: to,
          Item,
          ConditionExpression: `attribute_not_exists(${INBOX_TABLE.partitionKey}) OR revision < :revision`,
          ExpressionAttributeValues: { ':revision': Item.revision ?? { N: '0' } },
        });
        return client.send(put, { abortSignal: signal }).catch(unless(ConditionalCheckFailedException));
      });
    }
  } finally {
    client.destroy();
  }
}
