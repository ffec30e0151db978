import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SQSRecord } from 'aws-lambda';
import { OutboxError } from '../../errors.js';
import { LOCAL_REGION } from '../aws/account.js';
import type { Queue } from '../aws/sqs/queue.js';
import type { ReceivedMessage } from '../aws/sqs/received-message.js';
import type { Properties } from '../cloudformation/template.js';
import { acknowledged } from './batch-response.js';
import type { FunctionHost, LambdaFunction } from './function.js';

const POLLER_ACTIONS = ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes'];
const MAX_EVENT_BYTES = 6 * 1024 * 1024;
const RECHECK_MS = 50;

/** Runs an SQS event source mapping until the returned function is called. Throws if Lambda would not create it. */
export function pollQueue(queue: Queue, consumer: LambdaFunction, mapping: Properties, host: FunctionHost): () => void {
  const {
    BatchSize = 10,
    MaximumBatchingWindowInSeconds,
    FunctionResponseTypes,
    ScalingConfig,
    Enabled = true,
  } = mapping;
  const refusal = () =>
    POLLER_ACTIONS.map((action) => host.iam.refusal(consumer.role, { action, resource: queue.arn })).find(Boolean);
  const visibility = Number(queue.settings.VisibilityTimeout);
  if (refusal()) throw new OutboxError(refusal());
  if (visibility < consumer.timeoutSeconds) {
    throw new OutboxError(
      `The queue's visibility timeout (${visibility} s) is less than the function's timeout (${consumer.timeoutSeconds} s).`,
    );
  }
  if (queue.fifo && (BatchSize > 10 || MaximumBatchingWindowInSeconds)) {
    throw new OutboxError('A FIFO queue allows batches of at most 10, and no batching window.');
  }

  let stopped = !Enabled;
  const held = () => stopped || consumer.paused || host.batches.held || refusal() !== undefined;

  async function deliver(messages: ReceivedMessage[]): Promise<void> {
    let bytes = 0;
    // What does not fit into one event stays invisible, as if its invocation had failed.
    const Records = messages
      .map((message) => toRecord(message, queue))
      .filter((record) => {
        bytes += Buffer.byteLength(JSON.stringify(record));
        return bytes <= MAX_EVENT_BYTES;
      });
    const outcome = await consumer.invoke({ Records }, { traceHeader: Records[0]?.attributes.AWSTraceHeader });
    const ids = Records.map(({ messageId }) => messageId);
    const done = acknowledged(ids, outcome, FunctionResponseTypes?.includes('ReportBatchItemFailures'));
    for (const { messageId, receiptHandle } of Records) if (done.includes(messageId)) queue.delete(receiptHandle);
  }

  async function poll(): Promise<void> {
    while (!stopped) {
      const messages = await queue.receive({ max: BatchSize, waitSeconds: 20, abandoned: held });
      // After a throttle, a dropped loop or a lapsed receipt, the messages come back by themselves.
      if (messages.length > 0) await host.batches.track(deliver(messages).catch(() => {}));
      else await sleep(RECHECK_MS, undefined, { ref: false });
    }
  }

  // Lambda starts with five pollers. More than this machine has cores would only add cold starts.
  const pollers = Math.min(ScalingConfig?.MaximumConcurrency ?? 5, Math.max(2, availableParallelism()));
  for (let started = 0; started < pollers; started++) void poll();
  return () => {
    stopped = true;
  };
}

function toRecord(message: ReceivedMessage, queue: Queue): SQSRecord {
  const attributes = Object.entries(message.MessageAttributes ?? {}).map(
    ([name, { DataType, StringValue, BinaryValue }]) => [
      name,
      {
        dataType: DataType,
        stringValue: StringValue,
        binaryValue: BinaryValue,
        stringListValues: [],
        binaryListValues: [],
      },
    ],
  );
  return {
    messageId: message.MessageId,
    receiptHandle: message.ReceiptHandle,
    body: message.Body,
    attributes: message.Attributes as unknown as SQSRecord['attributes'],
    messageAttributes: Object.fromEntries(attributes),
    md5OfBody: message.MD5OfBody,
    eventSource: 'aws:sqs',
    eventSourceARN: queue.arn,
    awsRegion: LOCAL_REGION,
  };
}
