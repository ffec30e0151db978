import { describe, expect, test } from 'vitest';
import { connect } from '../../lib/database/connect.js';
import { migrate, shippedMigrations } from '../../lib/database/migrate.js';
import { uninstall } from '../../lib/operations/uninstall.js';
import { ownerRole } from '../../lib/provisioning/owner.js';
import { DEFAULT_RETENTION_SECONDS } from '../../lib/provisioning/resources.js';
import { aws } from '../support/aws.js';
import { DRIVERS, openDatabase } from '../support/drivers.js';
import { newDatabase, openClient, uniqueName } from '../support/postgres.js';
import { deployedStack, INSERT_EVENT, SCHEMA, signedIn, stackOn } from './stack.js';

const OWNERS = `
  SELECT DISTINCT CAST(pg_get_userbyid(owner) AS text) AS name FROM (
    SELECT relowner FROM pg_class WHERE relnamespace = to_regnamespace('outbox')
    UNION SELECT proowner FROM pg_proc WHERE pronamespace = to_regnamespace('outbox')
    UNION SELECT typowner FROM pg_type WHERE typnamespace = to_regnamespace('outbox')
    UNION SELECT nspowner FROM pg_namespace WHERE nspname = 'outbox') o (owner)`;

async function userRole(db, url: string, attributes = '') {
  const username = uniqueName('App "role"');
  await db.query(`CREATE ROLE "${username.replaceAll('"', '""')}" LOGIN ${attributes} PASSWORD 'secret'`);
  return { name: username, url: signedIn(url, JSON.stringify({ username, password: 'secret' })) };
}

describe.each(DRIVERS)('over %s', (driver) => {
  test('the schema and later migrations belong to a role of their own, and a second stack is refused until the first is gone', async () => {
    const { db, stack } = await deployedStack(driver);
    await migrate(db, [...shippedMigrations(), { name: '999_later', sql: 'CREATE TABLE outbox.later ()' }]);
    expect((await db.query(OWNERS)).rows).toEqual([{ name: await ownerRole(db) }]);

    const second = stackOn(db);
    const dev = { ...SCHEMA, source: 'dev' };
    await expect(second.put('Schema', 'Schema', dev)).rejects.toThrow(
      /belongs to the deployment prod.*databaseName.*SET deployment = NULL/,
    );
    await second.remove('Schema');
    const settings = async () => (await db.query('SELECT deployment, source FROM outbox.settings')).rows;
    expect(await settings()).toEqual([{ deployment: 'prod', source: 'shop' }]);

    await db.query(INSERT_EVENT);
    await stack.remove('Schema');
    await second.put('Schema', 'Schema', dev);
    expect(await settings()).toEqual([{ deployment: 'prod', source: 'dev' }]);
    expect((await db.query('SELECT 1 FROM outbox.events')).rowCount).toBe(1);
  });
});

test('a renamed construct keeps its claim when the old resource is deleted', async () => {
  const { db, stack } = await deployedStack();
  await stack.put('Renamed', 'Schema', SCHEMA);
  await stack.remove('Schema');
  await expect(stackOn(db).put('Schema', 'Schema', SCHEMA)).rejects.toThrow('belongs to the deployment');
});

test("an update grants and revokes the user's producer roles, and leaves retention to operators unless the prop is set", async () => {
  const { db, url, stack } = await deployedStack();
  const retention = async () =>
    (await db.query('SELECT CAST(extract(epoch FROM keep_for) AS integer) AS s FROM outbox.retention')).rows[0].s;
  expect(await retention()).toBe(DEFAULT_RETENTION_SECONDS);
  const app = await userRole(db, url);
  const client = await openClient(app.url);
  await expect(client.query(INSERT_EVENT)).rejects.toThrow('permission denied');

  await db.query(`UPDATE outbox.retention SET keep_for = '100 seconds'`);
  await stack.put('Schema', 'Schema', { ...SCHEMA, producerRoles: [app.name] });
  await client.query(INSERT_EVENT);
  expect(await retention()).toBe(100);

  await stack.put('Schema', 'Schema', { ...SCHEMA, retentionSeconds: 60 });
  await expect(client.query(INSERT_EVENT)).rejects.toThrow('permission denied');
  expect(await retention()).toBe(60);

  await expect(stack.put('Schema', 'Schema', { ...SCHEMA, producerRoles: ['chekout'] })).rejects.toThrow(
    'no role "chekout"',
  );
  await stack.put('Schema', 'Schema', SCHEMA);
  expect(await retention()).toBe(DEFAULT_RETENTION_SECONDS);
});

test('a schema that was made by hand is adopted, and its maker keeps access', async () => {
  const url = await newDatabase();
  const db = openDatabase('pg', url);
  const maker = await userRole(db, url);
  const quoted = `"${maker.name.replaceAll('"', '""')}"`;
  await db.query(`GRANT CREATE ON DATABASE ${new URL(url).pathname.slice(1)} TO ${quoted}`);
  const theirs = openDatabase('pg', maker.url);
  await migrate(theirs);

  const stack = stackOn(db);
  await expect(stack.put('Schema', 'Schema', SCHEMA)).rejects.toThrow(/permission denied.*adminSecret/);
  await stack.remove('Schema');
  await db.query(`GRANT ${quoted} TO CURRENT_USER`);
  await stack.put('Schema', 'Schema', SCHEMA);
  expect((await db.query(OWNERS)).rows).toEqual([{ name: await ownerRole(db) }]);
  expect((await theirs.query(INSERT_EVENT)).rowCount).toBe(1);
});

test('uninstall leaves no role behind, and the stack can still be deleted afterwards', async () => {
  const { db, stack } = await deployedStack();
  const roles = [await stack.role({ access: 'migrator' }), await stack.role({ access: 'relay' })];
  const prefixes = [await ownerRole(db), ...roles.map(({ settings }) => settings.role)];
  const left = async () =>
    (await db.query('SELECT 1 FROM pg_roles WHERE rolname ~ $1', [`^(${prefixes.join('|')})`])).rowCount;
  expect(await left()).toBe(7);
  await uninstall(db);
  expect(await left()).toBe(0);
  for (const id of [...roles.map(({ id }) => id), 'Schema']) await stack.remove(id);
});

test('a wrong set-up fails with its cause and its mend, and the rollback succeeds', async () => {
  const url = await newDatabase();
  const weak = await userRole(openDatabase('pg', url), url);
  const off = aws.dataApi.serve(url);
  aws.dataApi.addCluster({ arn: off.clusterArn, host: '127.0.0.1', port: 0, dataApiEnabled: false });
  for (const [db, reason] of [
    [openDatabase('pg', weak.url), /cannot create roles.*adminSecret/],
    [openDatabase('pg', signedIn(url, '{"password":"wrong"}')), /password authentication failed.*adminSecret/],
    [openDatabase('pg', `${url}_missing`), /does not exist.*databaseName/],
    [openDatabase('data-api', `${url}_missing`), /does not exist.*databaseName/],
    [connect(off), /Data API is off.*enable-http-endpoint/],
  ] as const) {
    const stack = stackOn(db);
    await expect(stack.put('Schema', 'Schema', SCHEMA)).rejects.toThrow(reason);
    await stack.remove('Schema');
  }
});

test('SQL runs in one transaction, its failure fits in an answer, and work that hangs is answered in time', async () => {
  const url = await newDatabase();
  const db = openDatabase('pg', url);
  const stack = stackOn(db);
  const sql = `CREATE TABLE kept (); DO $$ BEGIN RAISE '%', repeat(chr(1), 9000); END $$`;
  const { message } = await stack.put('Failing', 'Sql', { sql }).catch((error) => error);
  expect(Buffer.byteLength(JSON.stringify(message))).toBeLessThan(3400);
  await stack.put('Sound', 'Sql', { sql: 'CREATE TABLE kept (); CREATE TABLE also_kept ()' });

  const deadline = new AbortController();
  const hanging = stackOn({ transaction: () => new Promise(() => deadline.abort()) });
  await expect(hanging.put('Sql', 'Sql', { sql: '' }, deadline.signal)).rejects.toThrow('ran out of time');
});
