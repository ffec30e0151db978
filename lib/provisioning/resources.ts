import type { Access } from '../database/access.js';
import type { Database } from '../database/database.js';
import type { SubscriptionSettings } from '../operations/subscribe.js';

/** The custom resources by type, and what each one's `Settings` property holds as JSON. */
export interface ResourceSettings {
  'Custom::OutboxSchema': SchemaSettings;
  'Custom::OutboxRole': RoleSettings;
  'Custom::OutboxSubscription': RegistrationSettings;
  'Custom::OutboxHandler': HandlerSettings;
  'Custom::OutboxCdc': CdcSettings;
  'Custom::OutboxSql': { readonly sql: string };
}

export interface SchemaSettings {
  readonly deployment: string;
  readonly source: string;
  readonly producerRoles: readonly string[];
  /** In the outbox's own cluster: the role to which the tables in `public` are open. */
  readonly tablesRole?: string;
  /** Absent when the construct leaves it to `outbox retention set`. */
  readonly retentionSeconds?: number;
  /** Absent when the construct leaves it to `outbox partitions`. */
  readonly partitioned?: boolean;
  /** Changes with the migrations, so that a new release updates the resource. */
  readonly migrationsHash: string;
}

/** What a new database starts with. */
export const DEFAULT_RETENTION_SECONDS = 7 * 24 * 60 * 60;

export interface RoleSettings {
  readonly role: string;
  readonly secretArn: string;
  readonly job: Access | { readonly access: 'migrator' };
  /** The user's own roles, whose privileges this one has too. */
  readonly inherits: readonly string[];
}

export interface CdcSettings {
  readonly relayRole: string;
  readonly walCapBytes: number;
  /** False if the cluster's parameters are outside the app, and must be right already. */
  readonly setsParameters: boolean;
}

export interface RegistrationSettings {
  readonly subscription: SubscriptionSettings;
  /** What the construct made for this subscription, as opposed to what the user brought. */
  readonly stores: Stores;
}

/** Kept apart from the registration, which producers wait for: a handler may itself refer to a producer. */
export interface HandlerSettings {
  readonly subscription: string;
  /** The logical id of the subscription's registration, in the same stack. */
  readonly registration: string;
  readonly functionArn: string;
  readonly strictOrder?: boolean;
}

export interface Stores {
  readonly queueUrl?: string;
  readonly deadLetterQueueUrl?: string;
  readonly inboxTable?: string;
}

/** Marks the secrets, queues and tables of a deployment, which its provisioner may reach whichever stack they are in. */
export const DEPLOYMENT_TAG = 'aurora-outbox:deployment';

/** One request from CloudFormation. */
export interface Change<Settings> {
  /** Names the resource among all stacks. */
  readonly resourceId: string;
  readonly stackId: string;
  readonly settings: Settings;
  /** Set on an update. */
  readonly previous?: Settings;
  /** Fires when it is time to give up and answer. */
  readonly signal: AbortSignal;
}

/** What one type of custom resource does. Both steps may run again after they were cut short. */
export interface Lifecycle<Settings> {
  /** Creates or updates. A rollback is an update too. */
  apply(db: Database, change: Change<Settings>): Promise<void>;
  remove(db: Database, change: Change<Settings>): Promise<void>;
}
