import { CfnOutput, Duration, Names, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { DEPLOYMENT_OUTPUT_DESCRIPTION, type DeploymentOutput } from '../operations/deployment-output.js';
import { DEFAULT_RETENTION_SECONDS } from '../provisioning/resources.js';
import { addCdc, walCapOf } from './cdc.js';
import { checkOutboxProps } from './check-outbox-props.js';
import { OutboxDatabase } from './database/database.js';
import { Provisioner } from './database/provisioner.js';
import { DatabaseRole } from './database/role.js';
import { defaultDeploymentName, rootStack } from './deployment.js';
import { definedFunction } from './functions.js';
import { Layout } from './layout.js';
import { DeploymentMonitoring } from './monitoring/deployment-monitoring.js';
import { MeasuredOutbox } from './monitoring/metrics.js';
import type { OutboxProps } from './outbox-props.js';
import { refuse } from './refuse.js';
import { Relay } from './relay.js';
import { checkSubscription } from './subscription/check.js';
import type { SubscriptionProps } from './subscription/props.js';
import { Subscription, type SubscriptionHost } from './subscription/subscription.js';

/**
 * A transactional outbox: its schema in Aurora PostgreSQL, the relay that empties it, and its alarms.
 *
 * @example
 * const outbox = new Outbox(this, 'Outbox', { alarmTopic });
 * outbox.addProducer(checkout);
 * outbox.subscribe('inventory', { handler: inventory, inbox: Inbox.aurora(), ordering: 'strict' });
 */
export class Outbox extends MeasuredOutbox {
  readonly deploymentName: string;
  /** The CloudEvents `source` of every event. */
  readonly source: string;
  readonly database: OutboxDatabase;
  readonly relay: Relay;
  /** The role that `addProducer` and `grantProduce` give. */
  readonly producerRole: DatabaseRole;
  /** The role that the `outbox` command signs in to. It acts as the schema's owner. */
  readonly migratorRole: DatabaseRole;
  readonly monitoring: DeploymentMonitoring;
  private readonly host: SubscriptionHost;
  private readonly layout: Layout;

  constructor(scope: Construct, id: string, props: OutboxProps = {}) {
    super(scope, id);
    checkOutboxProps(this, props);
    const { encryptionKey, alarmTopic, producerRoles = [], rotateSecretsAfter = Duration.days(30) } = props;
    this.deploymentName = props.deploymentName ?? defaultDeploymentName(this);
    this.source = props.source ?? `aurora-outbox/${this.deploymentName}`;
    const removalPolicy = props.removalPolicy ?? RemovalPolicy.RETAIN;
    const walCapMib = walCapOf(this, props);
    const deployment = { name: this.deploymentName, removalPolicy, encryptionKey, onDemand: props.onDemand, walCapMib };

    const database = new OutboxDatabase(this, 'Database', deployment, props.database);
    this.database = database;
    const { network } = database;
    const upstream = [database.cluster, database.adminSecret, database.vpc, encryptionKey, alarmTopic];
    this.layout = new Layout(this, upstream);
    const provisioner = new Provisioner(this, 'Provisioner', {
      deployment,
      database,
      source: this.source,
      producerRoles,
      retentionSeconds: props.eventRetention?.toSeconds(),
      partitioned: props.partitioned,
    });
    const role = (id: string, access: 'migrator' | 'relay' | 'producer', inherits?: readonly string[]) =>
      new DatabaseRole(this, id, { provisioner, job: { access }, inherits, rotateAfter: rotateSecretsAfter });
    this.migratorRole = role('MigratorRole', 'migrator');
    this.producerRole = role('ProducerRole', 'producer', props.producerInherits);
    const databaseRole = role('RelayRole', 'relay');
    this.relay = new Relay(this, 'Relay', { deployment, databaseRole, network, memorySize: props.relayMemorySize });
    if (walCapMib) addCdc(this, provisioner, databaseRole, walCapMib);
    const keptSeconds = props.eventRetention?.toSeconds() ?? DEFAULT_RETENTION_SECONDS;
    // Inbox markers must outlast whatever can still be replayed.
    const eventRetention = Duration.seconds(props.partitioned ? Math.ceil((keptSeconds * 9) / 7) : keptSeconds);
    this.host = { provisioner, relay: this.relay, rotateSecretsAfter, eventRetention };
    this.monitoring = new DeploymentMonitoring(this, 'Monitoring', {
      deployment,
      relay: this.relay,
      database,
      alarmTopic,
      alarmThresholds: props.alarmThresholds,
    });
    if (props.onDemand) database.wakeAfterCommits(this.relay.function);

    // `outbox --stack` names the root stack, since a nested one's name is generated.
    const { nested } = Stack.of(this);
    new CfnOutput(nested ? rootStack(this) : this, nested ? Names.uniqueId(this) : 'Deployment', {
      description: DEPLOYMENT_OUTPUT_DESCRIPTION,
      value: Stack.of(this).toJsonString({
        deployment: this.deploymentName,
        database: database.operatorTarget(this.migratorRole.secret),
        relayFunctionName: this.relay.function.functionName,
      } satisfies DeploymentOutput),
    });
  }

  /** For a `NodejsFunction` that calls `connect` or `auroraConsumer`. It leaves out the driver that this outbox does not use. */
  get bundling(): { readonly define: Record<string, string> } {
    return { define: { 'process.env.OUTBOX_DRIVER': JSON.stringify(this.database.network ? 'pg' : 'data-api') } };
  }

  /** Lets a function enqueue events. In it, `connect()` signs in to the producer role. */
  addProducer(producer: IFunction): void {
    const defined =
      definedFunction(producer) ??
      refuse(
        producer,
        'An imported function cannot be given its environment. Call outbox.grantProduce() on its role, and set its OUTBOX_DATABASE to outbox.producerRole.target.',
      );
    this.layout.checkDependent(defined);
    this.layout.claimProducer(defined);
    this.producerRole.configure(defined);
    this.grantProduce(defined);
    // Not its IAM role too, which the outbox's key or cluster may refer to.
    const resource = defined.node.defaultChild as Construct;
    resource.node.addDependency(this.producerRole);
    this.layout.sequence({ producer: resource });
  }

  /** Lets anything sign in to the producer role. Give it `producerRole.target` as `OUTBOX_DATABASE`. */
  grantProduce(grantee: IGrantable): Grant {
    return this.producerRole.permissions
      .map(({ actions, resources, conditions }) =>
        Grant.addToPrincipal({ grantee, actions, resourceArns: resources, conditions }),
      )
      .reduce((all, grant) => all.combine(grant));
  }

  /** Sends each matching event to a handler, a queue, an event bus or another account. */
  subscribe(name: string, props: SubscriptionProps): Subscription {
    checkSubscription(this, name, props);
    const { scope, id } = this.layout.place(name, props);
    const subscription = new Subscription(scope, id, name, this.host, props);
    this.layout.sequence({ registration: subscription.registration });
    this.monitoring.addSubscription(subscription, props);
    return subscription;
  }

  /**
   * Runs SQL as the admin role, in one transaction, on the first deploy and whenever the text changes. It is meant for
   * grants on your own tables. Write it so that it can run again; nothing is undone when it is removed.
   *
   * @param after the roles that it names, other than the producer's
   */
  runSql(scope: Construct, id: string, sql: string, after: readonly Subscription[] = []): Construct {
    const resource = this.host.provisioner.provision(scope, id, 'Custom::OutboxSql', { sql });
    resource.node.addDependency(this.producerRole, ...after.flatMap(({ databaseRole }) => databaseRole ?? []));
    return resource;
  }
}
