import { fileURLToPath } from 'node:url';
import { DynamoDBClient, paginateQuery } from '@aws-sdk/client-dynamodb';
import { unmarshall } from '@aws-sdk/util-dynamodb';
import { expect, onTestFinished, vi } from 'vitest';
import { CONSUMER_VARIABLES } from '../../lib/consumer/settings.js';
import { grantAccess } from '../../lib/database/access.js';
import { INBOX_TARGET_VARIABLE } from '../../lib/database/target.js';
import { auroraConsumer, dynamoDbConsumer, dynamoDbLiveSpace, sqsEventFor } from '../../lib/index.js';
import { runRetention, setRetention } from '../../lib/operations/retention.js';
import { aws } from '../support/aws.js';
import { outbox } from '../support/cli.js';
import { openDatabase } from '../support/drivers.js';
import { uniqueName } from '../support/postgres.js';
import { outboxFor } from '../support/relay.js';

const HANDLER = fileURLToPath(new URL('handler.mjs', import.meta.url));
const SNAPSHOT = `SELECT 'account' AS aggregate_type, id AS aggregate_id, 'Opening' AS event_type, balance AS payload
  FROM accounts; -- outbox rebuild reads this`;

// The view adds amounts up, so an event that is applied twice or not at all shows in it.
const VIEWS = {
  async aurora({ db, url }) {
    const role = uniqueName('consumer');
    await db.query(`CREATE ROLE ${role} LOGIN PASSWORD 'secret';
      CREATE TABLE balances (space text, id text, balance integer, PRIMARY KEY (space, id));
      GRANT ALL ON balances TO ${role}`);
    await grantAccess(db, role, { access: 'consumer', subscription: 'ledger' });
    const database = openDatabase('pg', Object.assign(new URL(url), { username: role }).href);
    const add = `INSERT INTO balances AS b VALUES ($1, $2, $3) ON CONFLICT (space, id) DO UPDATE SET balance = b.balance + $3`;
    const read = async (where, ...values) => (await db.query(`SELECT id, balance FROM balances ${where}`, values)).rows;
    return {
      inbox: { type: 'aurora' },
      consumer: (handle, options) =>
        auroraConsumer(
          (event, context) =>
            handle(event, context, (id, amount) => context.tx.query(add, [context.space, id, amount])),
          { ...options, database },
        ),
      one: (space, id) => read('WHERE space = $1 AND id = $2', space, id),
      asReader: () => read('JOIN outbox.live_spaces USING (space)'),
    };
  },

  async dynamodb() {
    const client = new DynamoDBClient();
    const table = async () => {
      const { name } = await aws.dynamoDb.createTable({
        TableName: uniqueName('table'),
        BillingMode: 'PAY_PER_REQUEST',
        AttributeDefinitions: ['pk', 'sk'].map((AttributeName) => ({ AttributeName, AttributeType: 'S' })),
        KeySchema: [
          { AttributeName: 'pk', KeyType: 'HASH' },
          { AttributeName: 'sk', KeyType: 'RANGE' },
        ],
      });
      return name;
    };
    const [tableName, TableName] = [await table(), await table()];
    const add = (pk, sk, amount) => ({
      Update: {
        TableName,
        Key: { pk, sk },
        UpdateExpression: 'ADD balance :n',
        ExpressionAttributeValues: { ':n': amount },
      },
    });
    async function read(space, id?) {
      const rows = [];
      const input = {
        TableName,
        ConsistentRead: true,
        KeyConditionExpression: id ? 'pk = :pk AND sk = :sk' : 'pk = :pk',
        ExpressionAttributeValues: { ':pk': { S: space }, ...(id && { ':sk': { S: id } }) },
      };
      for await (const { Items } of paginateQuery({ client }, input))
        rows.push(...Items.map((item) => unmarshall(item)));
      return rows.map(({ sk, balance }) => ({ id: sk, balance }));
    }
    return {
      inbox: { type: 'dynamodb', tableName },
      consumer: (handle, options) =>
        dynamoDbConsumer(
          (event, context) => handle(event, context, (id, amount) => context.write(add(context.space, id, amount))),
          { ...options, client, tableName },
        ),
      one: read,
      asReader: async () => read(await dynamoDbLiveSpace(client, tableName, 'ledger')),
    };
  },
};

const byId = (rows) => Object.fromEntries(rows.map(({ id, balance }) => [id, balance]));

/** Accounts, their events, and a projection of their balances that mails a notice of each deposit. */
export async function ledger(kind = 'aurora', { ordering = 'strict', projection = {}, ...options }: any = {}) {
  for (const name of [...Object.values(CONSUMER_VARIABLES), INBOX_TARGET_VARIABLE]) vi.stubEnv(name, '');
  onTestFinished(() => void vi.unstubAllEnvs());
  const box = await outboxFor();
  await box.db.query('CREATE TABLE accounts (id text PRIMARY KEY, balance integer NOT NULL)');
  const view = await VIEWS[kind](box);
  const queue = await box.subscribeQueue('ledger', { strictOrder: ordering === 'strict', inbox: view.inbox });
  const mails: string[] = [];
  const hooks = { beforeWrite: (_event, _context) => {}, around: (_call, answer) => answer() };

  const consumer = view.consumer(
    async (event, context, add) => {
      await hooks.beforeWrite(event, context);
      await add(event.aggregateId, event.payload);
      await context.effect(() => mails.push(event.eventId));
    },
    {
      ...options,
      subscription: 'ledger',
      ordering,
      projection:
        (projection && {
          snapshot: SNAPSHOT,
          async invariant({ aggregateId, state }, { space }) {
            const balance = (await view.one(space, aggregateId))[0]?.balance;
            return balance === state || `${balance} is not ${state}`;
          },
          ...projection,
        }) ||
        undefined,
    },
  );
  globalThis.consumerUnderTest = (call) =>
    hooks.around(call, (context?) => consumer(JSON.parse(JSON.stringify(call)), context));

  const [template] = sqsEventFor({ aggregateType: 'a', aggregateId: 'a', eventType: 'A', payload: 0 }).Records;
  /** Gives the consumer these bodies as one batch, and returns how many failed. */
  async function consume(bodies: string[]) {
    const Records = bodies.map((body, index) => ({
      ...template,
      body,
      messageId: String(index),
      attributes: { ...template.attributes, MessageGroupId: JSON.parse(body).subject },
    }));
    return (await consumer({ Records })).batchItemFailures.length;
  }

  /** Empties the queue, and returns what was in it. */
  function take(): string[] {
    const bodies = queue.messages().map(({ body }) => body);
    queue.purge();
    return bodies;
  }

  async function run(command: string, ...args: string[]) {
    const result = await outbox(command, 'ledger', '--database-url', box.url, '--handler', HANDLER, '--json', ...args);
    return { ...result, answer: result.stdout ? JSON.parse(result.stdout) : undefined };
  }

  return {
    ...box,
    queue,
    mails,
    hooks,
    consumer,
    consume,
    take,
    run,
    async must(command: string, ...args: string[]) {
      const { code, stdout, stderr, answer } = await run(command, '--yes', ...args);
      expect(code, stdout + stderr).toBe(0);
      return answer;
    },
    deposit: (ids: string[], amount = 1, client: any = box.db) =>
      client.query(
        `WITH changed AS (
           INSERT INTO accounts AS a SELECT unnest(CAST($1 AS text[])), $2
           ON CONFLICT (id) DO UPDATE SET balance = a.balance + $2 RETURNING id)
         INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)
         SELECT 'account', id, 'Deposited', to_jsonb(CAST($2 AS integer)) FROM changed`,
        [ids, amount],
      ),
    async deliver() {
      await box.drain();
      expect(await consume(take())).toBe(0);
    },
    async removeOldEvents() {
      await setRetention(box.db, 0);
      return (await runRetention(box.db)).events;
    },
    authority: async () => byId(await box.rows('SELECT * FROM accounts')),
    asReader: async () => byId(await view.asReader()),
  };
}

export const accounts = (count: number) => Array.from({ length: count }, (_, index) => `a${index}`);
