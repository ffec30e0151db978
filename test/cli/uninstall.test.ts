import { expect, test } from 'vitest';
import { madeRoleComment } from '../../lib/operations/uninstall.js';
import { aws } from '../support/aws.js';
import { outbox } from '../support/cli.js';
import { openDatabase } from '../support/drivers.js';
import { argumentsFor, operatorOf, WAYS } from '../support/operator.js';
import { newDatabase, uniqueName } from '../support/postgres.js';

const EVERYTHING = `
  SELECT concat(nspname, nspacl) FROM pg_namespace UNION ALL SELECT concat(relname, relacl) FROM pg_class WHERE oid > 16383
  UNION ALL SELECT proname FROM pg_proc WHERE oid > 16383 UNION ALL SELECT rolname FROM pg_roles WHERE rolname IN ($1, $2)
  ORDER BY 1`;

test.each(WAYS)('by %s, uninstall leaves the database as it was, and takes nothing of the user along', async (way) => {
  const url = await newDatabase();
  const cli = operatorOf(openDatabase('pg', url), url, argumentsFor(way, url));
  const [theirs, made] = [uniqueName('app'), uniqueName('made')];
  await cli.db.query('CREATE TABLE orders (id text)');
  await cli.db.query(`CREATE ROLE ${theirs}`);
  const before = await cli.rows(EVERYTHING, [theirs, made]);

  await cli.json('migrate');
  await cli.db.query(`CREATE ROLE ${made} LOGIN PASSWORD 'secret'`);
  await cli.db.query(`COMMENT ON ROLE ${made} IS '${madeRoleComment(new URL(url).pathname.slice(1))}'`);
  await cli.json('grant', theirs, 'producer');
  await cli.json('grant', made, 'consumer', 'orders');
  await cli.subscribe();
  await cli.write(['a', 'b']);

  await cli.db.query('CREATE VIEW recent AS SELECT event_id FROM outbox.events');
  expect((await cli.run('uninstall', '--yes')).stderr).toMatch(/depend on the outbox.*view recent/);
  await cli.db.query('DROP VIEW recent');
  expect((await cli.run('uninstall')).stderr).toMatch(/2 events, 2 unsent messages.* 1 role.*add --yes/);

  const asMade = argumentsFor(way, Object.assign(new URL(url), { username: made }).href);
  expect((await outbox('uninstall', '--yes', ...asMade)).stderr).toMatch(/cannot drop itself/);
  const asAdmin =
    way === '--stack' ? [...asMade, '--admin-secret', aws.dataApi.serve(url).secretArn] : argumentsFor(way, url);
  expect(await outbox('uninstall', '--yes', ...asAdmin)).toMatchObject({ stdout: 'The outbox is uninstalled.\n' });
  expect(await cli.rows(EVERYTHING, [theirs, made])).toEqual(before);
  expect(await cli.json('uninstall')).toEqual({ uninstalled: false, roles: [] });
});
