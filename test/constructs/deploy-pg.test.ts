import { RemovalPolicy, Stack } from 'aws-cdk-lib';
import { DatabaseCluster } from 'aws-cdk-lib/aws-rds';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { expect, test } from 'vitest';
import { Inbox, Outbox } from '../../lib/cdk.js';
import { deployApp, eventually, newApp } from '../support/local.js';
import { openClient } from '../support/postgres.js';
import { outboxFunction } from './functions.js';
import { clusterOf, vpcOf } from './parts.js';

// The layouts' test validates the templates.

// The user's cluster in isolated subnets, and an outbox in a stack of its own that reaches it over pg.
const app = newApp();
const [data, orders] = [new Stack(app, 'Data'), new Stack(app, 'Orders')];
const vpc = vpcOf(data);
const cluster = clusterOf(data, { vpc });
const outbox = new Outbox(orders, 'Outbox', {
  database: { cluster, databaseName: 'shop', driver: 'pg' },
  removalPolicy: RemovalPolicy.DESTROY,
});
outbox.addProducer(outboxFunction(orders, 'Checkout', 'producer', { vpc }));
const ledger = outbox.subscribe('ledger', {
  handler: outboxFunction(orders, 'Ledger', 'aurora', { vpc }),
  inbox: Inbox.aurora(),
});
const table = `CREATE TABLE IF NOT EXISTS ledger (event_id text); GRANT INSERT ON ledger TO ${ledger.databaseRole?.roleName}`;
outbox.runSql(orders, 'Table', table, [ledger]);
const local = await deployApp(app, { schedules: 'running' });

const superuser = () =>
  openClient(Object.assign(new URL(local.database().server.superuserUrl), { pathname: 'shop' }).href);

test('running functions survive two rotations of every secret and the loss of their connections', async () => {
  const client = await superuser();
  const applied = (count: number) =>
    eventually(async () => expect((await client.query('SELECT FROM ledger')).rowCount).toBe(count));
  await local.function('Checkout').invoke();
  await applied(1);
  await local.rotateSecrets();
  await local.rotateSecrets();
  await client.query(
    `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE starts_with(usename, 'outbox_')`,
  );
  await local.function('Checkout').invoke();
  await applied(2);
  expect(local.problems).toEqual([]);
});

function secondApp() {
  const second = newApp();
  const stack = new Stack(second, 'Second');
  const clusterIdentifier = local.resource(cluster, 'AWS::RDS::DBCluster').ref;
  const secretArn = local.resource('Data/Cluster/Secret', 'AWS::SecretsManager::Secret').ref;
  new Outbox(stack, 'Outbox', {
    database: {
      cluster: DatabaseCluster.fromDatabaseClusterAttributes(stack, 'Imported', { clusterIdentifier }),
      adminSecret: Secret.fromSecretCompleteArn(stack, 'Admin', secretArn),
      databaseName: 'shop',
    },
  });
  return second.synth();
}

test("a second deployment is refused until the first is destroyed, which drops its roles and keeps the user's data", async () => {
  const second = secondApp();
  await expect(local.deploy(second)).rejects.toThrow('belongs to the deployment Orders-Outbox');
  await local.destroy(['Orders']);
  const client = await superuser();
  const rows = async (sql: string) => (await client.query(sql)).rows;
  expect(await rows(`SELECT FROM pg_roles WHERE rolname ~ '^outbox_(?!owner)'`)).toEqual([]);
  expect(await rows('SELECT FROM ledger JOIN outbox.events USING (event_id)')).toHaveLength(2);
  await local.deploy(second);
  expect(await rows('SELECT deployment FROM outbox.settings')).toEqual([{ deployment: 'Second-Outbox' }]);
});
