import pg from 'pg';

export interface AuroraDatabase {
  readonly database: string;
  readonly username: string;
  readonly password: string;
  /** The database to copy. @default 'template1' */
  readonly template?: string;
}

/** Creates a database owned by a role shaped like Aurora's master user, which is no superuser. Returns its URL. */
export async function createAuroraDatabase(superuserUrl: string, wanted: AuroraDatabase): Promise<string> {
  const role = pg.escapeIdentifier(wanted.username);
  const template = pg.escapeIdentifier(wanted.template ?? 'template1');
  const client = new pg.Client(superuserUrl);
  await client.connect();
  try {
    await client.query(
      `CREATE ROLE ${role} LOGIN NOSUPERUSER NOREPLICATION CREATEDB CREATEROLE PASSWORD ${pg.escapeLiteral(wanted.password)}`,
    );
    await client.query(
      wanted.database === 'postgres'
        ? `ALTER DATABASE postgres OWNER TO ${role}`
        : `CREATE DATABASE ${pg.escapeIdentifier(wanted.database)} OWNER ${role} TEMPLATE ${template} STRATEGY FILE_COPY`,
    );
  } finally {
    await client.end();
  }
  const url = new URL(superuserUrl);
  url.username = encodeURIComponent(wanted.username);
  url.password = encodeURIComponent(wanted.password);
  url.pathname = encodeURIComponent(wanted.database);
  return url.href;
}
