import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { inject, onTestFinished } from 'vitest';
import { createAuroraDatabase } from '../../lib/local/aurora-database.js';

export const uniqueName = (prefix: string) => `${prefix}_${randomBytes(5).toString('hex')}`;

const onSharedServer: string[] = [];

/** The URL of a new database, as its Aurora-like master user. It is empty unless it is a copy of `template`. */
export function newDatabase(superuserUrl: string = inject('superuserUrl'), template?: string): Promise<string> {
  const name = uniqueName('test');
  if (superuserUrl === inject('superuserUrl')) onSharedServer.push(name);
  return createAuroraDatabase(superuserUrl, { database: name, username: name, password: 'secret', template });
}

/** Dropping them before they reach the disk is much quicker than deleting gigabytes at the end. */
export async function dropDatabases(): Promise<void> {
  for (const name of onSharedServer.splice(0)) {
    await withClient(inject('superuserUrl'), (client) => client.query(`DROP DATABASE ${name} WITH (FORCE)`));
  }
}

/** The same database as the superuser, for what only a test may do. */
export function asSuperuser(url: string, superuserUrl: string = inject('superuserUrl')): string {
  return Object.assign(new URL(superuserUrl), { pathname: new URL(url).pathname }).href;
}

export async function withClient<Result>(url: string, work: (client: pg.Client) => Promise<Result>): Promise<Result> {
  const client = new pg.Client(url);
  await client.connect();
  return work(client).finally(() => client.end());
}

/** A plain connection that ends with the test. */
export async function openClient(url: string): Promise<pg.Client> {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}
