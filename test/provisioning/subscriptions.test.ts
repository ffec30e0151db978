import { DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { marshall, unmarshall } from '@aws-sdk/util-dynamodb';
import { beforeAll, expect, test } from 'vitest';
import { aws, makeQueue } from '../support/aws.js';
import { uniqueName } from '../support/postgres.js';
import { deployedStack, INSERT_EVENT } from './stack.js';

let db;
let stack;
beforeAll(async () => {
  ({ db, stack } = await deployedStack('data-api'));
});

/** The settings of a subscription with new queues and, if wanted, a new inbox table. */
async function withStores(name: string, withTable = false) {
  const [queue, deadLetters] = [makeQueue(), makeQueue()];
  const inboxTable = withTable ? uniqueName('inbox') : undefined;
  if (inboxTable) {
    await aws.dynamoDb.createTable({
      TableName: inboxTable,
      BillingMode: 'PAY_PER_REQUEST',
      AttributeDefinitions: ['pk', 'sk'].map((AttributeName) => ({ AttributeName, AttributeType: 'S' })),
      KeySchema: [
        { AttributeName: 'pk', KeyType: 'HASH' },
        { AttributeName: 'sk', KeyType: 'RANGE' },
      ],
    });
  }
  const inbox = inboxTable && { type: 'dynamodb', tableName: inboxTable };
  const settings = {
    subscription: { name, destination: { type: 'sqs', queueUrl: queue.url }, inbox },
    stores: { queueUrl: queue.url, deadLetterQueueUrl: deadLetters.url, inboxTable },
  };
  const id = uniqueName('Registration');
  return {
    id,
    settings,
    queue,
    deadLetters,
    deploy: () => stack.put(id, 'Subscription', settings),
    put: (item) => new DynamoDBClient().send(new PutItemCommand({ TableName: inboxTable, Item: marshall(item) })),
    items: async () => (await aws.dynamoDb.items(inboxTable as string)).map((item) => unmarshall(item as any)),
  };
}

const fill = (queue, ...bodies: string[]) => {
  for (const body of bodies) queue.send({ MessageBody: body, MessageGroupId: body[0], MessageDeduplicationId: body });
};
const bodies = (queue) => queue.messages().map(({ body }) => body);
const stored = async (name: string) =>
  (
    await db.query(
      `SELECT state, destination ->> 'queueUrl' AS url,
         CAST((SELECT count(*) FROM outbox.deliveries WHERE subscription_id = s.id) AS integer) AS pending
       FROM outbox.subscriptions s WHERE name = CAST($1 AS text)`,
      [name],
    )
  ).rows[0];

test.concurrent('a removed subscription keeps its work, and one that comes back takes over its queues and inbox', async () => {
  const old = await withStores('shipping', true);
  await old.deploy();
  await db.query(INSERT_EVENT);
  const waiting = Array.from({ length: 30 }, (_, index) => `${'abc'[index % 3]}${index}`);
  fill(old.queue, ...waiting);
  fill(old.deadLetters, 'poison');
  await old.put({ pk: 'event', sk: 'marker' });
  await stack.remove(old.id);
  await db.query(INSERT_EVENT);
  expect(await stored('shipping')).toMatchObject({ state: 'removed', pending: 1 });

  const back = await withStores('shipping', true);
  await back.deploy();
  expect(await stored('shipping')).toEqual({ state: 'active', url: back.queue.url, pending: 2 });
  const byGroup = (all: string[]) => all.toSorted((a, b) => a[0].localeCompare(b[0]));
  expect(byGroup(bodies(back.queue))).toEqual(byGroup(waiting));
  expect(bodies(back.deadLetters)).toEqual(['poison']);
  expect(bodies(old.queue)).toEqual([]);
  expect(await back.items()).toEqual([{ pk: 'event', sk: 'marker' }]);
});

test.concurrent('a subscription that moves outlives its old resource, which passes on stragglers but not a stale inbox', async () => {
  const [old, moved] = [await withStores('moved', true), await withStores('moved', true)];
  await old.deploy();
  await moved.deploy();
  fill(old.queue, 'straggler');
  await old.put({ pk: 'order', sk: 'held#2' });
  await stack.remove(old.id);
  expect(await stored('moved')).toMatchObject({ state: 'active', url: moved.queue.url });
  expect(bodies(moved.queue)).toEqual(['straggler']);
  expect(await moved.items()).toEqual([]);
});

test.concurrent('a move that is rolled back returns the messages and the progress made meanwhile', async () => {
  const [old, moved] = [await withStores('undone', true), await withStores('undone', true)];
  await old.deploy();
  fill(old.queue, 'waiting');
  await old.put({ pk: 'order', sk: 'at', revision: 1 });
  await moved.deploy();
  await moved.put({ pk: 'order', sk: 'at', revision: 2 });
  await stack.remove(moved.id);
  expect(await stored('undone')).toMatchObject({ state: 'active', url: old.queue.url });
  expect(bodies(old.queue)).toEqual(['waiting']);
  expect(await old.items()).toEqual([{ pk: 'order', sk: 'at', revision: 2 }]);
});

test.concurrent('queues and an inbox that were deleted do not keep a subscription from coming back', async () => {
  const [old, back] = [await withStores('deleted', true), await withStores('deleted', true)];
  await old.deploy();
  await stack.remove(old.id);
  for (const { name } of [old.queue, old.deadLetters]) aws.sqs.deleteQueue(name);
  await aws.dynamoDb.deleteTable(old.settings.stores.inboxTable as string);
  await back.deploy();
  expect(await stored('deleted')).toMatchObject({ state: 'active', url: back.queue.url });
});

test('a hand-over that fails says how to mend it, and its rollback revives the old subscription', async () => {
  const [old, moved] = [await withStores('failing'), await withStores('failing')];
  await old.deploy();
  aws.faults.inject({
    service: 'sqs',
    resource: old.queue.arn,
    kind: 'error',
    error: 'KmsDisabled',
    status: 400,
    times: 1,
  });
  await expect(moved.deploy()).rejects.toThrow(/could not be handed over.*tag.*access control.*KmsDisabled/);
  for (const { name } of [moved.queue, moved.deadLetters]) aws.sqs.deleteQueue(name);
  await stack.remove(moved.id);
  expect(await stored('failing')).toMatchObject({ state: 'active', url: old.queue.url });
});

test('a change to the other kind of inbox is refused, since it would apply events twice', async () => {
  const { id, settings, deploy } = await withStores('switching', true);
  await deploy();
  const inAurora = { ...settings, subscription: { ...settings.subscription, inbox: { type: 'aurora' } } };
  await expect(stack.put(id, 'Subscription', inAurora)).rejects.toThrow('Subscribe under a new name');
  await deploy();
});

test("a consumer's function is remembered through a change of filter", async () => {
  const { id, settings, deploy } = await withStores('rebuilt', true);
  const { PhysicalResourceId: registration } = await deploy();
  await stack.put(`${id}Handler`, 'Handler', { subscription: 'rebuilt', registration, functionArn: 'arn:handler' });
  await stack.put(id, 'Subscription', { ...settings, subscription: { ...settings.subscription, eventTypes: ['A'] } });
  const { rows } = await db.query(
    `SELECT inbox ->> 'functionArn' AS arn, event_types[1] AS type FROM outbox.subscriptions WHERE name = 'rebuilt'`,
  );
  expect(rows).toEqual([{ arn: 'arn:handler', type: 'A' }]);
});

test('a subscription with an inbox changes its ordering only once its function has', async () => {
  const name = uniqueName('turning');
  const { id, settings } = await withStores(name, true);
  const isStrict = async () =>
    (await db.query('SELECT strict_order FROM outbox.subscriptions WHERE name = $1', [name])).rows[0].strict_order;
  const register = (strictOrder) =>
    stack.put(id, 'Subscription', { ...settings, subscription: { ...settings.subscription, strictOrder } });
  await register(false);
  await register(true);
  expect(await isStrict()).toBe(false);
  await stack.put(`${id}Handler`, 'Handler', {
    subscription: name,
    registration: id,
    functionArn: 'f',
    strictOrder: true,
  });
  expect(await isStrict()).toBe(true);
  // A deploy that fails at the function, and is rolled back.
  for (const strictOrder of [false, true]) await register(strictOrder);
  expect(await isStrict()).toBe(true);
});
