import { RemovalPolicy, Size, Stack } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { afterAll, expect, test } from 'vitest';
import { Outbox } from '../../lib/cdk.js';
import { cdc as cdcResource } from '../../lib/provisioning/cdc.js';
import { clusterOf } from '../constructs/parts.js';
import { operate, STACK } from '../monitoring/operator.js';
import { outboxJson } from '../support/cli.js';
import { deployApp, eventually, newApp } from '../support/local.js';

function shop(cdc) {
  const app = newApp();
  const stack = new Stack(app, STACK);
  const outbox = new Outbox(stack, 'Outbox', { cdc, removalPolicy: RemovalPolicy.RETAIN });
  const queue = new Queue(stack, 'Ledger', { fifo: true });
  outbox.subscribe('ledger', { queue });
  return { app, outbox, queue };
}

const { app, outbox, queue } = shop({ walCap: Size.mebibytes(100) });
const local = await deployApp(app);
const { db, commit, relayUntil, reaches, run, latest, minute, alarm } = operate(local, outbox);
afterAll(() => db.close());
const rows = async (sql: string) => (await db.query<any>(sql)).rows;
const streaming = async () => expect(await rows('SELECT state FROM outbox.cdc')).toEqual([{ state: 'streaming' }]);
const versions = () =>
  local
    .queue(queue)
    .arrivals.all.filter(({ deduplicated }) => !deduplicated)
    .map(({ body }) => JSON.parse(body).aggregateversion);

test("the prop sets the cluster's parameters, and the relay function streams", async () => {
  expect(await rows('SHOW max_slot_wal_keep_size')).toEqual([{ max_slot_wal_keep_size: '100MB' }]);
  await relayUntil(async () => {
    await streaming();
    expect(await rows('SELECT FROM outbox.slot WHERE active_pid IS NOT NULL')).toHaveLength(1);
    if ((await rows('SELECT FROM outbox.events')).length === 0) await commit('order', '1');
    expect(versions()).toEqual(['1']);
  });
  expect(await rows('SELECT streamed_to FROM outbox.events')).toEqual([{ streamed_to: [1] }]);
  await minute();
  expect([alarm('SlotLost').state, alarm('SlotWal').state]).toEqual(['OK', 'OK']);
});

test('functions keep their right to the Data API, which they use until the deploy that adds the prop reaches them', () => {
  for (const { permissions } of [outbox.producerRole, outbox.relay.databaseRole]) {
    expect(permissions.flatMap(({ actions }) => actions)).toContain('rds-data:ExecuteStatement');
  }
});

test('verify waits until the slot has been read past its canary', async () => {
  const verifying = outboxJson('verify', '--stack', STACK);
  let answer: any;
  void verifying.finally(() => (answer = verifying));
  await relayUntil(() => expect(answer).toBeDefined());
  expect((await answer).hops[1]).toMatchObject({ status: 'ok', detail: 'A relay has read the slot past the canary.' });
  expect(versions()).toEqual(['1']);
});

test('with the relay dead, the WAL raises its alarm before the backlog does', async () => {
  await commit('order', '1');
  await db.query(`SELECT pg_logical_emit_message(true, 'other', repeat('x', 11000000))`);
  await reaches('SlotWal', 'ALARM', 1);
  expect(latest('SlotLag')).toBeGreaterThan(11_000_000);
  expect(alarm('BacklogAge').state).toBe('OK');
  await reaches('BacklogAge', 'ALARM', 4);
  expect(await run('doctor', 1)).toContain('The replication slot keeps');
});

test('a lost slot raises an alarm, and is recovered from without an operator', async () => {
  await db.query('SELECT pg_drop_replication_slot(outbox.slot_name())');
  await reaches('SlotLost', 'ALARM', 1);
  await relayUntil(async () => {
    expect(versions()).toEqual(['1', '2']);
    await streaming();
  });
  expect(await run('status')).toContain('The replication slot is gone');
  await local.advanceMinutes(15);
  await reaches('SlotLost', 'OK', 1);
  expect(alarm('SlotWal').state).toBe('OK');
});

test('an operator, who may not touch the slot, turns CDC off while no relay runs and on again once one does', async () => {
  expect(await run('cdc disable', 1)).toContain('CDC is off, but its slot is left');
  await minute();
  expect(await rows('SELECT FROM pg_replication_slots')).toEqual([]);
  await relayUntil(() => run('cdc enable'));
  await streaming();
});

test('taking the prop away drops the slot and keeps its events', async () => {
  await commit('order', '1');
  const without = shop(false);
  // CloudFormation reboots an instance that it updates, which it would do before the slot is dropped.
  const instances = (of) => Template.fromStack(Stack.of(of)).findResources('AWS::RDS::DBInstance');
  const properties = (of) => Object.values(instances(of)).map(({ Properties }) => Properties);
  expect(properties(without.outbox)).toEqual(properties(outbox));
  await local.deploy(without.app);
  await eventually(async () => expect(await rows('SHOW wal_level')).toEqual([{ wal_level: 'replica' }]));
  expect(await rows('SELECT FROM pg_replication_slots')).toEqual([]);
  await run('relay --drain');
  expect(versions()).toEqual(['1', '2', '3']);
});

test("a cluster of the user's own keeps its other parameters, and mistakes are refused at synthesis", () => {
  const outboxWith = (props) => {
    const stack = new Stack(newApp(), 'Own');
    const cluster = clusterOf(stack, { parameters: { work_mem: '8192' } });
    new Outbox(stack, 'Outbox', {
      cdc: true,
      ...props,
      database: { cluster, databaseName: 'shop', ...props.database },
    });
    return stack;
  };
  const template = Template.fromStack(outboxWith({}));
  template.hasResourceProperties('AWS::RDS::DBClusterParameterGroup', {
    Parameters: { work_mem: '8192', 'rds.logical_replication': '1', max_slot_wal_keep_size: '10240' },
  });
  // So destroying the stack drops the slot, although the cluster stays.
  template.hasResource('Custom::OutboxCdc', { DeletionPolicy: 'Delete' });
  expect(() => outboxWith({ onDemand: true })).toThrow('Choose cdc or onDemand');
  expect(() => outboxWith({ database: { driver: 'data-api' } })).toThrow("driver to 'pg'");
  expect(() => outboxWith({ cdc: { walCap: Size.mebibytes(1) } })).toThrow('at least 64 MiB');
});

test('an imported cluster without logical replication fails the deploy, with the parameter to set', async () => {
  const settings = { relayRole: 'relay', walCapBytes: 1, setsParameters: false };
  await expect(cdcResource.apply(db, { settings } as any)).rejects.toThrow('rds.logical_replication');
});

test('destroying the stack drops the slot of a cluster that stays', async () => {
  await local.deploy(shop(true).app);
  await relayUntil(streaming);
  expect(await rows('SELECT FROM pg_replication_slots')).toHaveLength(1);
  await local.destroy();
  expect(await rows('SELECT FROM pg_replication_slots')).toEqual([]);
});
