import { SendMessageBatchCommand, type SendMessageBatchRequestEntry, SQSClient } from '@aws-sdk/client-sqs';
import { MAX_CALLS_IN_FLIGHT } from '../../lib/destinations/destination.js';
import { sendingSettings } from '../../lib/destinations/sqs.js';
import { renderEnvelope } from '../../lib/event/envelope.js';
import { queueUrl } from '../harness/sink.js';

export type Entry = Omit<SendMessageBatchRequestEntry, 'Id'>;

/** The message that this product's relay sends for the same event. */
export function entryFor(aggregateId: string, version: number, payload: string): Entry {
  const eventId = `order:${aggregateId}:${version}`;
  const event = {
    eventId,
    aggregateType: 'order',
    aggregateId,
    aggregateVersion: String(version),
    previousVersion: version > 1 ? String(version - 1) : null,
    eventType: 'OrderPaid',
    schemaVersion: 1,
    time: '2027-01-01T00:00:00.000000Z',
    headers: null,
    payload,
  };
  return {
    MessageBody: renderEnvelope(event, 'aurora-outbox'),
    MessageGroupId: `order:${aggregateId}`,
    MessageDeduplicationId: eventId,
  };
}

const tunedClient = (endpoint?: string) =>
  new SQSClient({ ...sendingSettings(queueUrl('s1'), 60_000), endpoint, useQueueUrlAsEndpoint: false });

/** SendMessageBatch through a client with the relay's own settings, unless it is given another. */
export function batchCaller(
  endpoint?: string,
  client = tunedClient(endpoint),
): (entries: readonly Entry[]) => Promise<void> {
  return async (entries) => {
    const Entries = entries.map((entry, at) => ({ Id: String(at), ...entry }));
    const { Failed } = await client.send(new SendMessageBatchCommand({ QueueUrl: queueUrl('s1'), Entries }));
    if (Failed?.length) throw new Error('The queue refused an entry.');
  };
}

/** Gathers single sends into calls of ten, for peers that hand over one event at a time. */
export function batchingSender(): (entry: Entry) => Promise<void> {
  const call = batchCaller();
  const waiting: { entry: Entry; resolve: () => void }[] = [];
  let calls = 0;
  let timer: NodeJS.Timeout | undefined;

  function flush(least: number): void {
    while (waiting.length >= least && calls < MAX_CALLS_IN_FLIGHT) {
      const batch = waiting.splice(0, 10);
      calls++;
      void call(batch.map(({ entry }) => entry)).then(() => {
        calls--;
        for (const { resolve } of batch) resolve();
        flush(10);
      });
    }
    if (waiting.length === 0 || timer) return;
    timer = setTimeout(() => {
      timer = undefined;
      flush(1);
    }, 1);
  }

  return (entry) =>
    new Promise((resolve) => {
      waiting.push({ entry, resolve });
      flush(10);
    });
}

/** Runs so many copies of a loop side by side. */
export const loops = (count: number, loop: () => Promise<void>) => Promise.all(Array.from({ length: count }, loop));
