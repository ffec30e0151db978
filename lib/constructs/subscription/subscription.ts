import type { Duration } from 'aws-cdk-lib';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { IEventBus } from 'aws-cdk-lib/aws-events';
import type { IQueue, Queue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import type { Provisioner } from '../database/provisioner.js';
import type { DatabaseRole } from '../database/role.js';
import { definedFunction } from '../functions.js';
import { MeasuredSubscription } from '../monitoring/metrics.js';
import { attachPolicy } from '../permissions.js';
import type { Relay } from '../relay.js';
import { ConsumerInbox } from './consumer-inbox.js';
import { givenDestination, wiringOf } from './destination.js';
import { feed } from './feed.js';
import type { SubscriptionProps } from './props.js';
import { SubscriptionQueues } from './queues.js';

/** What a subscription takes from its outbox. */
export interface SubscriptionHost {
  readonly provisioner: Provisioner;
  readonly relay: Relay;
  readonly rotateSecretsAfter: Duration | false;
  readonly eventRetention: Duration;
}

/** One independent consumer of the outbox's events. `Outbox.subscribe` creates it. */
export class Subscription extends MeasuredSubscription {
  readonly deploymentName: string;
  /** Where the events go: one of these two is set. */
  readonly queue?: IQueue;
  readonly eventBus?: IEventBus;
  readonly deadLetterQueue?: IQueue;
  /** Set with `Inbox.aurora()`. */
  readonly databaseRole?: DatabaseRole;
  /** Set with `Inbox.dynamoDb()`. */
  readonly inboxTable?: ITable;
  /** Events are kept for this subscription once this has deployed. */
  readonly registration: Construct;

  constructor(
    scope: Construct,
    id: string,
    readonly subscriptionName: string,
    host: SubscriptionHost,
    props: SubscriptionProps,
  ) {
    super(scope, id);
    const { provisioner, relay } = host;
    this.deploymentName = provisioner.deployment.name;
    const { handler, ordering, eventTypes } = props;
    const strictOrder = ordering === 'strict';
    const queues = givenDestination(props)
      ? undefined
      : new SubscriptionQueues(this, 'Queues', provisioner.deployment, props);
    this.eventBus = props.eventBus;
    this.queue = props.queue ?? queues?.queue;
    this.deadLetterQueue =
      queues?.deadLetterQueue ?? (props.queue as Partial<Queue> | undefined)?.deadLetterQueue?.queue;

    const defined = handler && definedFunction(handler);
    const inbox =
      props.inbox &&
      defined &&
      queues &&
      new ConsumerInbox(this, 'Inbox', {
        ...host,
        subscription: subscriptionName,
        inbox: props.inbox,
        handler: defined,
        queues,
        ordering,
        eventTypes,
      });
    this.databaseRole = inbox?.databaseRole;
    this.inboxTable = inbox?.table;

    const { destination, permissions, service } = wiringOf(props, this);
    provisioner.database.network?.reach(service);
    const registration = provisioner.provision(this, 'Registration', 'Custom::OutboxSubscription', {
      subscription: {
        name: subscriptionName,
        destination,
        aggregateTypes: props.aggregateTypes,
        eventTypes,
        strictOrder,
        inbox: inbox?.settings,
        from: props.from,
      },
      stores: {
        queueUrl: queues?.queue.queueUrl,
        deadLetterQueueUrl: queues?.deadLetterQueue.queueUrl,
        inboxTable: inbox?.table?.tableName,
      },
    });
    this.registration = registration;
    registration.node.addDependency(attachPolicy(this, 'Send', relay.role, permissions));
    if (inbox && defined) {
      provisioner.provision(this, 'Handler', 'Custom::OutboxHandler', {
        subscription: subscriptionName,
        registration: registration.ref,
        functionArn: defined.functionArn,
        strictOrder,
      });
    }
    // An inbox that replaces an earlier one is filled at registration, before which nothing may be consumed.
    if (handler && queues) feed(this, handler, queues.queue, inbox, props).node.addDependency(registration);
    // The function too, since an earlier subscription's mapping goes on feeding it until the deploy ends.
    if (inbox?.table) defined?.node.defaultChild?.node.addDependency(registration);
  }
}
