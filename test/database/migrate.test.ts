import { describe, expect, test, vi } from 'vitest';
import { grantAccess } from '../../lib/database/access.js';
import { migrate, shippedMigrations } from '../../lib/database/migrate.js';
import { DRIVERS, openDatabase } from '../support/drivers.js';
import { newDatabase, openClient, uniqueName } from '../support/postgres.js';

const shipped = shippedMigrations();
const INSERT = `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload) VALUES ('order', $1, 'Paid', '{}')`;

describe.each(DRIVERS)('over %s', (driver) => {
  let url: string;
  const open = () => openDatabase(driver, url);

  // The later tests build on the database that this one migrates.
  test('migrators that start together, as no superuser, apply each migration once', async () => {
    url = await newDatabase();
    const applied = await Promise.all([migrate(open()), migrate(open()), migrate(open())]);
    expect(applied.flat()).toEqual(shipped.map(({ name }) => name));
    expect((await open().query(`SELECT current_setting('is_superuser') AS su`)).rows).toEqual([{ su: 'off' }]);
  });

  test('an older release finds nothing to do', async () => {
    expect(await migrate(open(), shipped.slice(0, 2))).toEqual([]);
  });

  test('a migration that fails leaves nothing of itself or of those applied with it', async () => {
    const good = { name: '900_good', sql: 'CREATE TABLE outbox.extra (); COMMENT ON TABLE outbox.extra IS $$:a;$$' };
    await expect(migrate(open(), [good, { name: '901_bad', sql: 'SELECT 1 / 0' }])).rejects.toThrow('division by zero');
    expect(await migrate(open(), [good])).toEqual(['900_good']);
  });

  test('a migration that waits behind an open transaction lets other producers through', async () => {
    const [slow, other] = await Promise.all([openClient(url), openClient(url)]);
    await slow.query('BEGIN');
    await slow.query(INSERT, ['slow']);
    const migrating = migrate(open(), [{ name: '902_alter', sql: 'ALTER TABLE outbox.events ADD extra text' }]);
    const waiting = `SELECT FROM pg_locks WHERE relation = 'outbox.events'::regclass AND NOT granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
    await vi.waitUntil(async () => (await other.query(waiting)).rowCount, { timeout: 30_000, interval: 20 });

    await other.query(INSERT, ['other']);
    await slow.query('COMMIT');
    expect(await migrating).toEqual(['902_alter']);
  });

  test('a role gains what a later migration adds to its access', async () => {
    const [db, role] = [open(), uniqueName('role')];
    await db.query(`CREATE ROLE ${role}`);
    await grantAccess(db, role, { access: 'producer' });
    const sql = `CREATE TABLE outbox.later (); INSERT INTO outbox.privileges VALUES ('producer', 'SELECT ON outbox.later')`;
    await migrate(db, [{ name: '903_later', sql }]);
    const { rows } = await db.query(`SELECT has_table_privilege('${role}', 'outbox.later', 'SELECT') AS may`);
    expect(rows).toEqual([{ may: true }]);
  });

  test('access for a role that does not exist is refused by name', async () => {
    await expect(grantAccess(open(), 'Check out', { access: 'producer' })).rejects.toThrow('no role "Check out"');
  });

  test("somebody else's schema named outbox is left alone", async () => {
    const db = openDatabase(driver, await newDatabase());
    await db.query('CREATE SCHEMA outbox CREATE TABLE events ()');
    await expect(migrate(db)).rejects.toThrow('holds other tables');
  });
});
