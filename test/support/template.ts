import type pg from 'pg';
import { inject } from 'vitest';
import { connect } from '../../lib/database/connect.js';
import { migrate } from '../../lib/database/migrate.js';
import { createAuroraDatabase } from '../../lib/local/aurora-database.js';
import { asSuperuser, newDatabase, withClient } from './postgres.js';

const TEMPLATE = 'migrated';

/** Migrates once for each server, as a master user would. */
async function ensureTemplate(superuser: pg.Client, superuserUrl: string): Promise<void> {
  await superuser.query(`SELECT pg_advisory_lock(1)`);
  if ((await superuser.query('SELECT FROM pg_database WHERE datname = $1', [TEMPLATE])).rowCount === 0) {
    const db = connect(
      await createAuroraDatabase(superuserUrl, { database: TEMPLATE, username: TEMPLATE, password: 'secret' }),
    );
    await migrate(db).finally(() => db.close());
    // Otherwise the first copy's owner would be given the template too.
    await superuser.query(`ALTER DATABASE ${TEMPLATE} OWNER TO CURRENT_USER`);
  }
  await superuser.query(`SELECT pg_advisory_unlock(1)`);
}

/** The URL of a new database with the schema in it, as its Aurora-like master user. Copying is quicker than migrating. */
export async function copyOfMigrated(superuserUrl: string = inject('superuserUrl')): Promise<string> {
  await withClient(superuserUrl, (superuser) => ensureTemplate(superuser, superuserUrl));
  const url = await newDatabase(superuserUrl, TEMPLATE);
  await withClient(asSuperuser(url, superuserUrl), (superuser) =>
    superuser.query(`REASSIGN OWNED BY ${TEMPLATE} TO ${new URL(url).username}`),
  );
  return url;
}
