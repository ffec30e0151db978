import type { QueueAttributeName } from '@aws-sdk/client-sqs';

export type QueueAttributes = Partial<Record<QueueAttributeName, string>>;

/** The region in a queue's URL, which may differ from the caller's own. */
export const queueRegion = (queueUrl: string) => /^https:\/\/sqs\.([a-z0-9-]+)\.amazonaws\./.exec(queueUrl)?.[1];

/** Where a client finds a queue. By default it would go by the queue's URL alone, overruling AWS_ENDPOINT_URL. */
export const queueLocation = (queueUrl: string) => ({
  region: queueRegion(queueUrl),
  useQueueUrlAsEndpoint: !(process.env.AWS_ENDPOINT_URL_SQS ?? process.env.AWS_ENDPOINT_URL),
});

export const backlogOf = (attributes: QueueAttributes = {}) => ({
  waiting: Number(attributes.ApproximateNumberOfMessages ?? 0),
  inFlight: Number(attributes.ApproximateNumberOfMessagesNotVisible ?? 0),
});
