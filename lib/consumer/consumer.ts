import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { OutboxError } from '../errors.js';
import type { EventDefinition } from '../event/define-event.js';
import { answer } from './answer.js';
import type { ApplierParts } from './applier.js';
import { runBatch } from './batch.js';
import { isCanary, receiveCanaries } from './canary.js';
import { isControlCall } from './control.js';
import { Deadline } from './deadline.js';
import { Failures } from './failures.js';
import type { Invocation } from './invocation.js';
import type { Message } from './message.js';
import { type ConsumerOptions, type ConsumerSettings, resolveSettings } from './options.js';
import { openEveryCopy } from './projection/every-copy.js';
import type { InboxStore } from './store.js';
import { Tally } from './tally.js';

/** A Lambda handler for an SQS event source that has `ReportBatchItemFailures` on. */
export type Consumer = (
  batch: SQSEvent,
  context?: Pick<Context, 'getRemainingTimeInMillis'>,
) => Promise<SQSBatchResponse>;

/** What both inboxes share. Settings are read at the first call, so that a test can import a handler and then set them. */
export function createConsumer<Tools>(
  options: ConsumerOptions<EventDefinition>,
  openStore: () => Promise<InboxStore<Tools>>,
  handle: ApplierParts<Tools>['handle'],
): Consumer {
  let resolved: ConsumerSettings | undefined;
  const getSettings = () => (resolved ??= resolveSettings(options));

  const invocationWith = async (deadline: Deadline): Promise<Invocation<Tools>> => ({
    settings: getSettings(),
    store: await openStore(),
    handle,
    deadline,
  });

  return async (batch, context) => {
    const deadline = new Deadline(context?.getRemainingTimeInMillis?.());
    // Only the outbox command sends these, so the handler's type leaves them out.
    if (isControlCall(batch)) return answer(batch, await invocationWith(deadline)) as never;
    if (!Array.isArray(batch?.Records) || !batch.Records.every((record) => record?.attributes)) {
      throw new OutboxError('A consumer takes an SQS event. In a test, build one with sqsEventFor().');
    }
    const settings = getSettings();
    const canaries = batch.Records.filter(isCanary);
    const records = batch.Records.filter((record) => !isCanary(record));
    if (canaries.length > 0) {
      await receiveCanaries(canaries, await invocationWith(deadline));
      if (records.length === 0) return { batchItemFailures: [] };
    }
    const tally = new Tally();
    const failures = new Failures(settings, deadline, tally);
    const open = async (expected: readonly Message[]) =>
      openEveryCopy(await invocationWith(deadline), expected, (verdict) => tally.addVerdict(verdict));
    try {
      return await runBatch(records, open, failures, deadline);
    } finally {
      tally.flush(settings.subscription, records);
    }
  };
}
