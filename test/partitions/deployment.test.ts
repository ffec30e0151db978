import { Duration, Stack } from 'aws-cdk-lib';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { afterAll, expect, test } from 'vitest';
import { Outbox } from '../../lib/cdk.js';
import { operate, STACK } from '../monitoring/operator.js';
import { deployApp, newApp } from '../support/local.js';

function shop(partitioned?: boolean) {
  const app = newApp();
  const stack = new Stack(app, STACK);
  const outbox = new Outbox(stack, 'Outbox', { partitioned, eventRetention: Duration.days(14) });
  const queue = new Queue(stack, 'Ledger', { fifo: true });
  outbox.subscribe('ledger', { queue });
  return { app, outbox, queue };
}

const { app, outbox, queue } = shop(true);
const local = await deployApp(app);
const { db, commit, relayUntil, run, minute } = operate(local, outbox);
afterAll(() => db.close());

test('with the prop, the maintenance function seals and drops partitions, and the relay reads them', async () => {
  await commit('order', '1');
  await db.query(`UPDATE outbox.events SET created_at = now() - interval '2 days'`);
  await minute();
  expect(await run('partitions')).toMatch(/are on[\s\S]*events_1 +sealed/);

  await commit('order', '1');
  const versions = () => local.queue(queue).arrivals.all.map(({ body }) => JSON.parse(body).aggregateversion);
  await relayUntil(() => expect(versions()).toEqual(['1', '2']));
  await db.query(`UPDATE outbox.partitions SET sealed_at = now() - interval '14 days'`);
  await minute();
  expect(await run('partitions')).not.toContain('events_1');
  expect((await db.query('SELECT event_id FROM outbox.events')).rows).toEqual([{ event_id: 'order:1:2' }]);
});

test('taking the prop away turns them off', async () => {
  await local.deploy(shop().app);
  expect(await run('partitions')).toContain('Partitions are off');
});
