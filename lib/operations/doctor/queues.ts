import type { SqsSettings } from '../../destinations/sqs.js';
import { describeError } from '../../errors.js';
import { deadLetterQueueUrl, depthOf, isMissingQueue, queueAttributes } from '../queues.js';
import { listSubscriptions } from '../subscriptions.js';
import type { Check, Finding } from './finding.js';

const MESSAGE_BYTES = 1024 * 1024;
const LONGEST_RETENTION_SECONDS = 14 * 86_400;

export const checkQueues: Check = async (db) => {
  const findings = (await listSubscriptions(db)).map(async ({ name, state, destination }) => {
    if (state === 'removed' || destination.type !== 'sqs') return [];
    const found = await checkQueue(name, destination).catch((error: unknown): Finding[] => [
      isMissingQueue(error)
        ? {
            level: 'problem',
            message: 'its queue or dead-letter queue does not exist.',
            mend: 'create it, or subscribe with the right URL',
          }
        : warning(
            `its queue could not be checked (${describeError(error)}).`,
            'use AWS credentials that allow sqs:GetQueueAttributes',
          ),
    ]);
    return found.map((finding) => ({ ...finding, message: `${name}: ${finding.message}` }));
  });
  return (await Promise.all(findings)).flat();
};

const warning = (message: string, mend: string): Finding => ({ level: 'warning', message, mend });

async function checkQueue(name: string, settings: SqsSettings): Promise<Finding[]> {
  const queue = await queueAttributes(settings.queueUrl);
  const deadLetterUrl = await deadLetterQueueUrl(settings);
  const deadLetters = deadLetterUrl ? await queueAttributes(deadLetterUrl) : undefined;
  const deadLettered = depthOf(deadLetters);
  return [
    deadLettered > 0 && {
      level: 'problem' as const,
      message: `about ${deadLettered} dead-lettered.`,
      mend: `outbox dlq list ${name}`,
    },
    Number(queue.MaximumMessageSize) < MESSAGE_BYTES &&
      warning(
        `its queue takes only ${queue.MaximumMessageSize} bytes, so larger events are parked.`,
        `set MaximumMessageSize to ${MESSAGE_BYTES}`,
      ),
    queue.FifoThroughputLimit !== 'perMessageGroupId' &&
      warning(
        'its queue is limited to 300 calls a second.',
        'set DeduplicationScope to messageGroup and FifoThroughputLimit to perMessageGroupId',
      ),
    !queue.RedrivePolicy &&
      warning(
        'its queue has no redrive policy, so a failing message blocks its aggregate until it expires.',
        'add a FIFO dead-letter queue',
      ),
    Number(deadLetters?.MessageRetentionPeriod) < LONGEST_RETENTION_SECONDS &&
      warning(
        'its dead letters expire sooner than they need to.',
        `set the dead-letter queue's MessageRetentionPeriod to ${LONGEST_RETENTION_SECONDS}`,
      ),
  ].filter((finding) => finding !== false);
}
