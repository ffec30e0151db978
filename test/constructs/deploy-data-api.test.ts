import { Stack } from 'aws-cdk-lib';
import { Key } from 'aws-cdk-lib/aws-kms';
import { expect, test } from 'vitest';
import { Inbox, Outbox } from '../../lib/cdk.js';
import { deployApp, eventually, newApp } from '../support/local.js';
import { openClient } from '../support/postgres.js';
import { outboxFunction } from './functions.js';
import { plainFunction } from './parts.js';

// The layouts' test validates the templates.

/** An outbox with its own cluster and the user's key, and its functions in a second stack. */
function shop({
  ledger = 'ledger',
  email = 'email',
  eventTypes = undefined,
  sql = 'SELECT 1',
  ordering = 'strict' as any,
} = {}) {
  const app = newApp();
  app.node.setContext('@aws-cdk/core:defaultCrossStackReferences', 'weak');
  const [data, functions] = [new Stack(app, 'Data'), new Stack(app, 'Functions')];
  const outbox = new Outbox(data, 'Outbox', { encryptionKey: new Key(data, 'Key') });
  outbox.addProducer(outboxFunction(functions, 'Checkout', 'producer'));
  const handler = outboxFunction(functions, 'Ledger', 'dynamoDb');
  if (ledger) outbox.subscribe(ledger, { handler, inbox: Inbox.dynamoDb(), ordering });
  const last = outbox.subscribe(email, { handler: plainFunction(functions, 'Email'), eventTypes });
  outbox.runSql(functions, 'Sql', sql).node.addDependency(last);
  return app;
}

const local = await deployApp(shop());
const send = async (eventType = 'OrderPaid') => (await local.function('Checkout').invoke<any>({ eventType })).eventId;
const got = (name: string) => local.function(name).logs.flatMap((line) => /got (\S+)/.exec(line)?.[1] ?? []);
async function query(sql: string) {
  return (await (await openClient(local.database().url)).query(sql)).rows;
}
const states = async () =>
  Object.fromEntries((await query('SELECT name, state FROM outbox.subscriptions')).map(Object.values));

/** Starts a relay, which takes over from the last one, and waits until it has nothing left to send. */
async function relay() {
  void local.function('Relay').fireSchedule();
  const client = await openClient(local.database().url);
  const waiting = `SELECT FROM outbox.deliveries JOIN outbox.subscriptions s ON s.id = subscription_id WHERE state <> 'removed'`;
  await eventually(async () => expect((await client.query(waiting)).rowCount).toBe(0));
}

test('events reach both consumers through encrypted queues, before and after every secret has rotated twice', async () => {
  const first = await send();
  await relay();
  await local.rotateSecrets();
  await local.rotateSecrets();
  const second = await send();
  await eventually(() =>
    expect([got('Ledger'), got('Email')]).toEqual([
      [first, second],
      [first, second],
    ]),
  );
  expect(local.problems).toEqual([]);
});

test('an update that fails is rolled back, with the filter and the subscriptions as they were', async () => {
  const failing = shop({ eventTypes: ['Other'], sql: 'SELECT FROM no_such_table' });
  await expect(local.deploy(failing)).rejects.toThrow('"no_such_table" does not exist');
  expect(await query(`SELECT event_types FROM outbox.subscriptions WHERE name = 'email'`)).toEqual([
    { event_types: null },
  ]);
  expect(await states()).toEqual({ ledger: 'active', email: 'active' });
});

test('a strict consumer that is removed and comes back misses nothing, and a renamed one starts anew', async () => {
  const before = got('Ledger');
  const resume = local.function('Ledger').pausePolling();
  const queued = await send();
  await eventually(() => expect(local.queue('ledger/Queues/Events').messages()).toHaveLength(1));
  await eventually(() => expect(got('Email')).toContain(queued));

  await local.deploy(shop({ ledger: '', email: 'receipts', eventTypes: ['OrderPaid'] }));
  expect(await states()).toEqual({ ledger: 'removed', email: 'removed', receipts: 'active' });
  const [filtered, meanwhile] = [await send('OrderNoted'), await send()];

  await local.deploy(shop({ email: 'receipts', eventTypes: ['OrderPaid'] }));
  expect(await query(`SELECT inbox ->> 'functionArn' AS arn FROM outbox.subscriptions WHERE name = 'ledger'`)).toEqual([
    { arn: local.resource('Functions/Ledger', 'AWS::Lambda::Function').attributes.Arn },
  ]);
  resume();
  await relay();
  await eventually(() => expect(got('Ledger')).toEqual([...before, queued, filtered, meanwhile]));
  await eventually(() => expect(got('Email')).toEqual([...before, queued, meanwhile]));
  expect(local.problems).toEqual([]);
});

test('the provisioner may look for held events, and so lets a consumer that has none stop being strict', async () => {
  await local.deploy(shop({ email: 'receipts', eventTypes: ['OrderPaid'], ordering: 'any' }));
  expect(await query('SELECT name FROM outbox.subscriptions WHERE strict_order')).toEqual([]);
});

test('destroying the stacks keeps the database, its secrets, the queues and the undelivered work', async () => {
  await local.function('Relay').kill();
  await send();
  await local.destroy();
  expect(await states()).toEqual({ ledger: 'removed', email: 'removed', receipts: 'removed' });
  const pending = `SELECT DISTINCT name FROM outbox.deliveries JOIN outbox.subscriptions s ON s.id = subscription_id ORDER BY 1`;
  expect(await query(pending)).toEqual([{ name: 'ledger' }, { name: 'receipts' }]);
  expect(await query('SELECT deployment FROM outbox.settings')).toEqual([{ deployment: null }]);
  for (const kept of ['Cluster/Writer', 'MigratorRole/Secret', 'ledger/Queues/DeadLetters', 'ledger/Inbox/Table']) {
    expect(local.retained).toContainEqual(expect.stringContaining(kept));
  }
});
