import { createHash } from 'node:crypto';
import type { BatchResultErrorEntry } from '@aws-sdk/client-sqs';
import { describeError, OutboxError } from '../errors.js';
import { blamingTheCulprit } from './culprit.js';
import { ACCEPTED, clientSettings, type DestinationKind, type Message, type Outcome } from './destination.js';
import { backlogOf, queueLocation, queueRegion } from './sqs-queue.js';

export interface SqsSettings {
  readonly type: 'sqs';
  readonly queueUrl: string;
  /** Where the consumer's failures go, if known. Only operators' commands use it. */
  readonly deadLetterQueueUrl?: string;
}

// SQS blames the sender for these too, yet they say nothing about the event.
const NOT_ABOUT_CONTENT =
  /throttl|limit|kms|access|auth|credential|token|signature|security|queue|internal|unavailable/i;
const CALL_REFUSED_FOR_CONTENT = /BatchRequestTooLong|InvalidMessageContents|InvalidParameterValue/;

// A leading # is kept for hashes, so that no readable id can equal one.
const READABLE_ID = /^(?!#)[!-~]{1,128}$/;
const hashed = (text: string) => `#${createHash('sha256').update(text).digest('base64url')}`;
const sqsId = (text: string) => (READABLE_ID.test(text) ? text : hashed(text));

export const messageGroupId = ({ aggregateType, aggregateId }: Pick<Message, 'aggregateType' | 'aggregateId'>) =>
  sqsId(`${aggregateType.replace(/[\\:]/g, '\\$&')}:${aggregateId}`);

// No event id holds a NUL.
const deduplicationId = ({ eventId, generation }: Message) =>
  generation === 0 ? sqsId(eventId) : hashed(`${generation}\0${eventId}`);

// The request's signature already covers every byte of each body, so the MD5 check would add nothing.
export const sendingSettings = (queueUrl: string, timeoutMs: number) => ({
  ...clientSettings(timeoutMs),
  ...queueLocation(queueUrl),
  md5: false as const,
});

export const sqs: DestinationKind<SqsSettings> = {
  noun: 'queue',
  address: ({ queueUrl }) => queueUrl,
  region: ({ queueUrl }) => queueRegion(queueUrl),

  check({ queueUrl }) {
    if (!/^https?:\/\//.test(queueUrl) || !URL.canParse(queueUrl)) {
      throw new OutboxError(
        `${JSON.stringify(queueUrl)} is not a queue URL, such as https://sqs.us-east-1.amazonaws.com/123456789012/orders.fifo`,
      );
    }
    if (!queueUrl.endsWith('.fifo')) {
      throw new OutboxError(`${queueUrl} is a standard queue, which keeps no order. Use a FIFO queue (NAME.fifo).`);
    }
  },

  async open({ queueUrl }, timeoutMs) {
    const { SQSClient, SendMessageBatchCommand, GetQueueAttributesCommand } = await import('@aws-sdk/client-sqs');
    const client = new SQSClient(sendingSettings(queueUrl, timeoutMs));

    async function send(messages: readonly Message[]): Promise<Outcome[]> {
      const Entries = messages.map((message, index) => ({
        Id: String(index),
        MessageBody: message.body,
        MessageGroupId: messageGroupId(message),
        MessageDeduplicationId: deduplicationId(message),
      }));
      const reply = await client.send(new SendMessageBatchCommand({ QueueUrl: queueUrl, Entries }));
      return Entries.map(({ Id }) =>
        reply.Successful?.some((entry) => entry.Id === Id)
          ? ACCEPTED
          : entryFailure(reply.Failed?.find((entry) => entry.Id === Id)),
      );
    }

    async function backlog(abortSignal: AbortSignal) {
      const command = new GetQueueAttributesCommand({
        QueueUrl: queueUrl,
        AttributeNames: ['ApproximateNumberOfMessages', 'ApproximateNumberOfMessagesNotVisible'],
      });
      return backlogOf((await client.send(command, { abortSignal })).Attributes);
    }

    return {
      batchLimit: { count: 10, bytes: 1024 * 1024 },
      send: blamingTheCulprit(CALL_REFUSED_FOR_CONTENT, send),
      backlog,
      close: () => client.destroy(),
    };
  },
};

function entryFailure(entry: BatchResultErrorEntry | undefined): Outcome {
  if (!entry) return { status: 'failed', error: 'SQS gave no result for this entry' };
  const rejected = entry.SenderFault && !NOT_ABOUT_CONTENT.test(entry.Code ?? '');
  return { status: rejected ? 'rejected' : 'failed', error: describeError(`${entry.Code}: ${entry.Message}`) };
}
