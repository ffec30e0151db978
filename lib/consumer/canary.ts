import type { SQSRecord } from 'aws-lambda';
import { describeError } from '../errors.js';
import { CANARY_TYPE, renderEnvelope } from '../event/envelope.js';
import { logger } from '../telemetry/logger.js';
import type { CanaryAnswer } from './control.js';
import type { Invocation } from './invocation.js';
import { readMessage } from './message.js';

// Its own space, so that its marker can never be taken for an event's.
const spaceOf = (subscription: string) => `${subscription}/canary`;

export const isCanary = ({ attributes }: SQSRecord) =>
  attributes.MessageGroupId?.startsWith(`${CANARY_TYPE}:`) === true;

/** Writes a canary's marker as an event's is written. No handler runs, and no version is kept. */
async function mark<Tools>(body: string, { store, settings, deadline }: Invocation<Tools>): Promise<void> {
  const message = readMessage(body);
  const space = spaceOf(settings.subscription);
  const inbox = await store.open({ ...settings, space, ordering: 'any', timeLimitMs: deadline.totalMs }, [message]);
  await deadline.forInbox(inbox.receive(message, async () => {}));
}

/** A canary gets one try and counts in no metric: `outbox verify` reports its failure, and no alarm should. */
export async function receiveCanaries<Tools>(records: readonly SQSRecord[], invocation: Invocation<Tools>) {
  for (const { body } of records) {
    await mark(body, invocation).catch((error: unknown) =>
      logger().warn('Could not record a canary', { error: describeError(error) }),
    );
  }
}

export async function answerAboutCanary<Tools>(
  { id, write }: { id: string; write?: boolean },
  invocation: Invocation<Tools>,
): Promise<CanaryAnswer> {
  const { store, settings, deadline } = invocation;
  const { subscription } = settings;
  const canary = { eventId: id, aggregateType: CANARY_TYPE, aggregateId: id };
  try {
    if (write) {
      const time = new Date().toISOString();
      const rest = { aggregateVersion: '1', previousVersion: null, schemaVersion: 1, headers: null, payload: '{}' };
      await mark(renderEnvelope({ ...canary, ...rest, eventType: CANARY_TYPE, time }, CANARY_TYPE), invocation);
    }
    const [version] = await deadline.forInbox(store.reached(spaceOf(subscription), [{ ...canary, version: '1' }]));
    return { subscription, marked: version === '1' };
  } catch (error) {
    // Thrown, it would count among the function's errors.
    return { subscription, marked: false, problem: describeError(error) };
  }
}
