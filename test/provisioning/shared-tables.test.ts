import { Stack } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { DatabaseCluster } from 'aws-cdk-lib/aws-rds';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Inbox, Outbox } from '../../lib/cdk.js';
import { connect, sqlState } from '../../lib/index.js';
import { uninstall } from '../../lib/operations/uninstall.js';
import { plainFunction } from '../constructs/parts.js';
import { DRIVERS, openDatabase, targetFor } from '../support/drivers.js';
import { newApp } from '../support/local.js';
import { newDatabase, uniqueName } from '../support/postgres.js';
import { SCHEMA, signedIn, stackOn } from './stack.js';

/** The jobs whose roles inherit the role for the tables in `public`. */
function jobsWithTables(propsFor: (stack: Stack) => object, inbox = Inbox.aurora()) {
  const stack = new Stack(newApp(), 'Shop');
  new Outbox(stack, 'Outbox', propsFor(stack)).subscribe('stock', { handler: plainFunction(stack, 'Stock'), inbox });
  const roles = Object.values(Template.fromStack(stack).findResources('Custom::OutboxRole'));
  const settings = roles.map((role) => JSON.stringify(role.Properties.Settings));
  return settings.filter((text) => text.includes('outbox_tables_')).map((text) => /access\W+(\w+)/.exec(text)?.[1]);
}

test("only in the outbox's own cluster, and unless given other roles, producers and consumers get the tables", () => {
  expect(jobsWithTables(() => ({}))).toEqual(['producer', 'consumer']);
  expect(jobsWithTables(() => ({ producerInherits: [] }), Inbox.aurora({ inherits: ['stock'] }))).toEqual([]);
  const existing = (stack: Stack) => ({
    database: {
      cluster: DatabaseCluster.fromDatabaseClusterAttributes(stack, 'Cluster', { clusterIdentifier: 'orders' }),
      adminSecret: new Secret(stack, 'Admin'),
      databaseName: 'shop',
    },
  });
  expect(jobsWithTables(existing)).toEqual([]);
});

test.each(DRIVERS)(
  'on %s, tables in public are open to a producer, and a closed one names the mend',
  async (driver) => {
    const url = await newDatabase();
    const admin = openDatabase('pg', url);
    const [stack, tablesRole] = [stackOn(admin), uniqueName('tables')];
    await stack.put('Schema', 'Schema', { ...SCHEMA, tablesRole });
    const { secret } = await stack.role({ access: 'producer' }, { inherits: [tablesRole] });
    await admin.query('CREATE TABLE orders (id serial, status text); CREATE SCHEMA hr; CREATE TABLE hr.pay ()');

    vi.stubEnv('OUTBOX_DATABASE', JSON.stringify(targetFor(driver, signedIn(url, secret.value))));
    const db = connect();
    onTestFinished(db.close);
    await db.query(`INSERT INTO orders (status) VALUES ('NEW')`);
    expect((await db.query(`UPDATE orders SET status = 'PAID' WHERE id = 1`)).rowCount).toBe(1);
    await expect(db.query('TRUNCATE orders')).rejects.toThrow('permission denied');
    const denial = await db.transaction((tx) => tx.query('TABLE hr.pay')).catch((error) => error);
    expect(denial.message).toMatch(/permission denied for schema hr.*producerInherits/s);
    expect(sqlState(denial)).toBe('42501');

    await uninstall(admin);
    expect((await admin.query('SELECT FROM pg_roles WHERE rolname = $1', [tablesRole])).rowCount).toBe(0);
    expect((await admin.query('TABLE orders')).rowCount).toBe(1);
  },
);
