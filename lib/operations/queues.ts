import type { SQSClient } from '@aws-sdk/client-sqs';
import { type DestinationSettings, destinationKind } from '../destinations/registry.js';
import type { SqsSettings } from '../destinations/sqs.js';
import { backlogOf, type QueueAttributes, queueLocation } from '../destinations/sqs-queue.js';
import { answerWithin } from '../waiting.js';

export type SqsSdk = typeof import('@aws-sdk/client-sqs');

const ANSWER_WITHIN_MS = 4000;

/** Lends `work` a client for the queue's region. */
export async function withSqs<Result>(
  queueUrl: string,
  work: (client: SQSClient, sdk: SqsSdk) => Promise<Result>,
): Promise<Result> {
  const sdk = await import('@aws-sdk/client-sqs');
  const client = new sdk.SQSClient({ ...queueLocation(queueUrl), requestHandler: answerWithin(20_000) });
  return work(client, sdk).finally(() => client.destroy());
}

export const isMissingQueue = (error: unknown): boolean =>
  error instanceof Error && /QueueDoesNotExist|NonExistentQueue/.test(error.name);

export const queueAttributes = (QueueUrl: string): Promise<QueueAttributes> =>
  withSqs(QueueUrl, async (client, sdk) => {
    const command = new sdk.GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] });
    return (await client.send(command, { abortSignal: AbortSignal.timeout(ANSWER_WITHIN_MS) })).Attributes ?? {};
  });

/** The subscription's own setting, or else what its queue's redrive policy names. */
export async function deadLetterQueueUrl(settings: SqsSettings): Promise<string | undefined> {
  if (settings.deadLetterQueueUrl) return settings.deadLetterQueueUrl;
  const { RedrivePolicy } = await queueAttributes(settings.queueUrl);
  const arn: string | undefined = RedrivePolicy && JSON.parse(RedrivePolicy).deadLetterTargetArn;
  // SQS keeps the two queues in one account and region, so their URLs differ only in the name.
  return arn ? new URL(arn.slice(arn.lastIndexOf(':') + 1), settings.queueUrl).href : undefined;
}

/** About how many messages a queue holds, those in flight included. */
export function depthOf(attributes: QueueAttributes | undefined): number {
  const { waiting, inFlight } = backlogOf(attributes);
  return waiting + inFlight;
}

export const queueDepth = async (queueUrl: string): Promise<number> => depthOf(await queueAttributes(queueUrl));

/** Null for a destination that has no dead-letter queue. */
export async function deadLetterDepth(destination: DestinationSettings): Promise<number | null> {
  const url = destination.type === 'sqs' ? await deadLetterQueueUrl(destination) : undefined;
  return url ? queueDepth(url) : null;
}

/** Throws if the SDK lacks credentials, or a region for one of these. A relay would retry that for ever. */
export async function requireAwsSettings(destinations: readonly DestinationSettings[]): Promise<void> {
  await withSqs('', async ({ config }) => {
    if (!destinations.every((each) => destinationKind(each).region(each))) await config.region();
    await config.credentials();
  });
}
