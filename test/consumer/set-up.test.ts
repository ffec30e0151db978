import { auroraConsumer, dynamoDbConsumer, sqsEventFor } from 'aurora-outbox';
import { afterEach, expect, test, vi } from 'vitest';
import { readMessage } from '../../lib/consumer/message.js';
import { resolveSettings } from '../../lib/consumer/options.js';

afterEach(() => vi.unstubAllEnvs());

const event = (fields = {}) => ({ aggregateType: 'order', aggregateId: 1, eventType: 'Paid', payload: {}, ...fields });
function setEnvironment(variables: Record<string, string>): void {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(`OUTBOX_${name}`, value);
}

test('settings come from the environment', () => {
  setEnvironment({ SUBSCRIPTION: 'email ', ORDERING: 'strict', EVENT_TYPES: '["Paid"]', MAX_RECEIVE_COUNT: '10' });
  expect(resolveSettings({})).toMatchObject({
    subscription: 'email',
    ordering: 'strict',
    eventTypes: ['Paid'],
    maxReceiveCount: 10,
  });
});

test.each([
  [{ SUBSCRIPTION: '' }, {}, 'OUTBOX_SUBSCRIPTION) is not set'],
  [{ ORDERING: 'fifo' }, {}, 'must be any, latest or strict'],
  [{ ORDERING: 'any' }, { ordering: 'strict' }, 'Set it in one place'],
  [{ EVENT_TYPES: 'Paid,Sent' }, {}, 'must be a JSON list'],
  [{ MAX_RECEIVE_COUNT: 'ten' }, {}, 'must be a whole number'],
  [{}, { eventTypes: [] }, 'nothing would match'],
  [{}, {}, 'OUTBOX_INBOX_TABLE'],
])('the environment %j with the options %j is refused', async (variables, options: any, message) => {
  setEnvironment({ SUBSCRIPTION: 'email', ...variables });
  await expect(dynamoDbConsumer(() => {}, options)(sqsEventFor(event()))).rejects.toThrow(message);
});

test('auroraConsumer names a DynamoDB inbox as the mismatch', async () => {
  setEnvironment({ SUBSCRIPTION: 'email', INBOX_TABLE: 'inbox' });
  await expect(auroraConsumer(() => {})(sqsEventFor(event()))).rejects.toThrow('Use dynamoDbConsumer');
});

test('input that is no SQS event is refused', async () => {
  await expect(auroraConsumer(() => {})(event() as never)).rejects.toThrow('sqsEventFor');
});

test('sqsEventFor numbers and groups events by aggregate, and repeats a version with its id', () => {
  const twice = event({ eventId: 'twice' });
  const events = [
    twice,
    event({ aggregateId: 2 }),
    event(),
    twice,
    event(),
    event({ aggregateVersion: 9, previousVersion: 3 }),
  ];
  const { Records } = sqsEventFor(events);
  expect(
    Records.map(({ body }) => readMessage(body)).map((one) => [one.eventId, one.version, one.awaitedVersion]),
  ).toEqual([
    ['twice', 1n, undefined],
    ['order:2:1', 1n, undefined],
    ['order:1:2', 2n, 1n],
    ['twice', 1n, undefined],
    ['order:1:3', 3n, 2n],
    ['order:1:9', 9n, 3n],
  ]);
  expect(new Set(Records.map(({ attributes }) => attributes.MessageGroupId)).size).toBe(2);
  expect(new Set(Records.map(({ messageId }) => messageId)).size).toBe(6);
});
