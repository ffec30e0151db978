import { provision } from '../../lib/provisioning/custom-resource.js';
import { loginsOf } from '../../lib/provisioning/role-names.js';
import { aws } from '../support/aws.js';
import { type Driver, openDatabase } from '../support/drivers.js';
import { newDatabase, uniqueName } from '../support/postgres.js';

export const SCHEMA = { deployment: 'prod', source: 'shop', producerRoles: [], migrationsHash: '' };

/** Sends the provisioner the requests that CloudFormation would send for one stack. */
export function stackOn(db, StackId = uniqueName('stack')) {
  const deployed = new Map<string, { ResourceType: string; Settings: string; PhysicalResourceId: string }>();
  async function send(RequestType: string, LogicalResourceId: string, ResourceType: string, Settings: string, signal?) {
    const old = deployed.get(LogicalResourceId);
    const answer: any = await provision(
      db,
      {
        RequestType,
        StackId,
        RequestId: 'request',
        LogicalResourceId,
        ResourceType,
        ResourceProperties: { Settings },
        ...(old && { PhysicalResourceId: old.PhysicalResourceId, OldResourceProperties: { Settings: old.Settings } }),
      } as any,
      signal ?? new AbortController().signal,
    );
    deployed.set(LogicalResourceId, { ResourceType, Settings, PhysicalResourceId: answer.PhysicalResourceId });
    if (answer.Status !== 'SUCCESS') throw new Error(answer.Reason);
    return answer;
  }
  const put = (id: string, type: string, settings: object, signal?: AbortSignal) =>
    send(deployed.has(id) ? 'Update' : 'Create', id, `Custom::Outbox${type}`, JSON.stringify(settings), signal);
  return {
    put,
    async remove(id: string) {
      const { ResourceType, Settings } = deployed.get(id) as any;
      await send('Delete', id, ResourceType, Settings);
      deployed.delete(id);
    },
    async role(job: object, more: object = {}) {
      const settings = { role: uniqueName('outbox'), job, inherits: [], ...more } as any;
      const secret = aws.secrets.create(uniqueName('secret'), {
        username: loginsOf(settings.role)[0],
        password: uniqueName('password'),
      });
      settings.secretArn = secret.arn;
      await put(secret.name, 'Role', settings);
      return { id: secret.name, settings, secret };
    },
  };
}

/** A new database with the schema resource deployed. */
export async function deployedStack(driver: Driver = 'pg') {
  const url = await newDatabase();
  const db = openDatabase(driver, url);
  const stack = stackOn(db);
  await stack.put('Schema', 'Schema', SCHEMA);
  return { url, db, stack };
}

/** The same database as the login in a secret's value. */
export const signedIn = (url: string, secretValue: string) => Object.assign(new URL(url), JSON.parse(secretValue)).href;

export const INSERT_EVENT = `INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)
  VALUES ('order', 'o1', 'OrderPaid', '{}')`;
