import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Duration, NestedStack, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { SecurityGroup, Vpc } from 'aws-cdk-lib/aws-ec2';
import { EventBus } from 'aws-cdk-lib/aws-events';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Function as Lambda } from 'aws-cdk-lib/aws-lambda';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { expect, test } from 'vitest';
import { Inbox, Outbox } from '../../lib/cdk.js';
import { DEPLOYMENT_OUTPUT_DESCRIPTION } from '../../lib/operations/deployment-output.js';
import { newApp } from '../support/local.js';
import { ADMIN_SECRET, arn, clusterOf, ENV, importedDatabase, plainFunction, vpcOf } from './parts.js';

// One app holds every layout, since each synthesis has a fixed cost. Strong references make any cycle an error.
delete process.env.CDK_VALIDATION;
const app = newApp();
app.node.setContext('@aws-cdk/core:validateAgainstDefaultRules', true);
app.node.setContext('@aws-cdk/core:defaultCrossStackReferences', 'strong');
app.node.setContext(`availability-zones:account=${ENV.account}:region=${ENV.region}`, ['eu-west-1a', 'eu-west-1b']);
const stack = (name: string) => new Stack(app, name, { env: ENV });

const single = stack('Single');
const own = new Outbox(single, 'Outbox');
const checkout = plainFunction(single, 'Checkout');
own.addProducer(checkout);
// A consumer that refers to a producer, which in turn waits for that consumer's subscription.
const calling = plainFunction(single, 'Inventory', { environment: { CHECKOUT: checkout.functionName } });
own.subscribe('legacy', { handler: plainFunction(single, 'Legacy'), aggregateTypes: ['order'], eventTypes: ['Paid'] });
own.subscribe('inventory', { handler: calling, inbox: Inbox.aurora(), ordering: 'strict' });
own.subscribe('shipping', { handler: plainFunction(single, 'Shipping'), inbox: Inbox.dynamoDb() });

const [keys, data, consumers] = [stack('Keys'), stack('Data'), stack('Consumers')];
const key = new Key(keys, 'Key');
const beside = new Outbox(data, 'Outbox', {
  database: { cluster: clusterOf(data), databaseName: 'shop' },
  encryptionKey: key,
  eventRetention: Duration.days(60),
  removalPolicy: RemovalPolicy.DESTROY,
});
beside.addProducer(plainFunction(consumers, 'Checkout'));
beside.subscribe('inventory', {
  handler: plainFunction(consumers, 'Inventory', { reservedConcurrentExecutions: 5 }).addAlias('live'),
  inbox: Inbox.aurora(),
});
beside.subscribe('shipping', {
  handler: plainFunction(consumers, 'Shipping'),
  inbox: Inbox.dynamoDb(),
  batchSize: 4,
  maxConcurrency: 7,
  maxReceiveCount: 6,
  visibilityTimeout: Duration.seconds(45),
});
beside.subscribe('upstream', { handler: plainFunction(keys, 'Upstream') });
beside.subscribe('partner', { consumerAccount: '222222222222' });
const nested = new NestedStack(consumers, 'Nested');
beside.subscribe('nested', { handler: plainFunction(nested), inbox: Inbox.aurora() });

const [dev, prod] = [stack('Dev'), stack('Prod')];
const LEGACY = arn('lambda', 'function:legacy');
for (const each of [dev, prod]) {
  const outbox = new Outbox(each, 'Outbox', {
    database: { ...importedDatabase(each), databaseName: each.stackName.toLowerCase() },
    producerRoles: ['checkout'],
  });
  const role = Role.fromRoleArn(each, 'LegacyRole', arn('iam', 'role/legacy'));
  outbox.subscribe('legacy', { handler: Lambda.fromFunctionAttributes(each, 'Legacy', { functionArn: LEGACY, role }) });
  const queue = Queue.fromQueueAttributes(each, 'Billing', {
    queueArn: arn('sqs', 'billing.fifo', '222222222222'),
    keyArn: arn('kms', 'key/billing', '222222222222'),
  });
  outbox.subscribe('billing', { queue });
  outbox.subscribe('analytics', { eventBus: EventBus.fromEventBusName(each, 'Bus', 'analytics') });
  outbox.grantProduce(new Role(each, 'Task', { assumedBy: new ServicePrincipal('ecs-tasks.amazonaws.com') }));
}

const [network, isolated, inVpc] = [stack('Network'), stack('Isolated'), stack('InVpc')];
const vpc = vpcOf(network);
vpc.addInterfaceEndpoint('Sqs', { service: { name: `com.amazonaws.${ENV.region}.sqs`, port: 443 } });
const overPg = new Outbox(isolated, 'Outbox', {
  database: {
    cluster: clusterOf(isolated, { vpc, enableDataApi: false }),
    databaseName: 'shop',
    driver: 'pg',
    existingEndpoints: ['lambda'],
  },
});
const both = plainFunction(inVpc, 'Both', { vpc });
overPg.addProducer(both);
overPg.subscribe('inventory', { handler: both, inbox: Inbox.aurora() });
overPg.subscribe('analytics', { eventBus: new EventBus(inVpc, 'Bus') });
overPg.subscribe('besideTheVpc', { handler: plainFunction(network) });

const withNat = stack('WithNat');
new Outbox(withNat, 'Outbox', {
  database: {
    ...importedDatabase(withNat, {
      clusterEndpointAddress: 'orders.cluster-abc.eu-west-1.rds.amazonaws.com',
      port: 5433,
      securityGroups: [SecurityGroup.fromSecurityGroupId(withNat, 'Group', 'sg-0123456789abcdef0')],
    }),
    driver: 'pg',
    vpc: Vpc.fromVpcAttributes(withNat, 'Vpc', {
      vpcId: 'vpc-0123456789abcdef0',
      availabilityZones: ['eu-west-1a'],
      privateSubnetIds: ['subnet-0123456789abcdef0'],
      privateSubnetRouteTableIds: ['rtb-0123456789abcdef0'],
    }),
  },
});

const parent = stack('Parent');
const child = new NestedStack(parent, 'Child');
new Outbox(child, 'Outbox', { database: importedDatabase(child) });

const assembly = app.synth();

const text = (value: unknown) => JSON.stringify(value);
const template = (of: Stack) => JSON.parse(readFileSync(join(assembly.directory, of.templateFile), 'utf8'));
const resources = (of: Stack, type = '', id = ''): any[] =>
  Object.entries<any>(template(of).Resources)
    .filter(([name, { Type }]) => Type.endsWith(type) && name.includes(id))
    .map(([name, { Properties, ...rest }]) => ({ name, ...rest, ...Properties }));
const one = (of: Stack, type: string, id = '') => {
  const found = resources(of, type, id);
  expect(found).toHaveLength(1);
  return found[0];
};
const statements = (of: Stack, id: string) =>
  resources(of, 'IAM::Policy', id).flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
const needs = (of: Stack) => of.dependencies.map(({ stackName }) => stackName).sort();

test('functions are bundled for the driver that the outbox uses', () => {
  expect([own, overPg].map(({ bundling }) => Object.values(bundling.define))).toEqual([['"data-api"'], ['"pg"']]);
});

test('the default cluster is encrypted, and its network has no way in or out', () => {
  expect(one(single, 'RDS::DBCluster')).toMatchObject({ StorageEncrypted: true, EnableHttpEndpoint: true });
  expect(one(single, 'RDS::DBInstance')).toMatchObject({ PubliclyAccessible: false, DBInstanceClass: 'db.serverless' });
  for (const type of ['Gateway', 'EC2::Route', 'SecurityGroupIngress']) expect(resources(single, type)).toEqual([]);
  expect(one(single, 'Lambda::Function', 'Relay')).toMatchObject({ Runtime: 'nodejs24.x', Architectures: ['arm64'] });
});

const STATEFUL = /::(RDS::|SQS::Queue$|DynamoDB|SecretsManager::Secret$|Logs::LogGroup|EC2::)|OutboxRole/;
const policies = (of: Stack, id: string) =>
  new Set(
    resources(of, '', id)
      .filter(({ Type }) => STATEFUL.test(Type))
      .flatMap(({ DeletionPolicy = 'Delete', UpdateReplacePolicy = 'Delete' }) => [
        DeletionPolicy,
        UpdateReplacePolicy,
      ]),
  );

test('one removal policy covers the database, its network, the secrets, queues and inboxes, and keeps them by default', () => {
  expect(policies(single, 'Outbox')).toEqual(new Set(['Retain']));
  expect(one(single, 'RDS::DBCluster').DeletionProtection).toBe(true);
  for (const each of [data, consumers]) expect(policies(each, 'Outbox')).toEqual(new Set(['Delete']));
});

test('only the provisioner can read the admin secret, and no role may use every action of a service', () => {
  const readers = resources(prod, 'IAM::Policy').filter((policy) => text(policy).includes(ADMIN_SECRET));
  expect(readers.map(({ name }) => name)).toEqual([expect.stringContaining('Provisioner')]);
  for (const each of [single, data, consumers, prod]) {
    expect(
      statements(each, '')
        .flatMap(({ Action }) => Action)
        .filter((action) => action.includes('*')),
    ).toEqual([]);
  }
});

test('each job has a secret of its own that rotates, and a consumer reads only its own', () => {
  expect(resources(single, 'SecretsManager::Secret')).toHaveLength(4);
  expect(resources(single, 'RotationSchedule')).toHaveLength(4);
  const secrets = statements(single, 'inventoryConsume').filter(({ Action }) => /secretsmanager/.test(Action));
  expect(secrets.map(({ Resource }) => Resource)).toEqual([{ Ref: one(single, 'Secret', 'inventory').name }]);
});

test('an unchanged handler gets one message at a time, from a high-throughput FIFO queue that it cannot outrun', () => {
  expect(one(single, 'EventSourceMapping', 'legacy')).toMatchObject({ BatchSize: 1 });
  expect(one(single, 'Lambda::Function', 'Legacy').Environment).toBeUndefined();
  expect(one(single, 'SQS::Queue', 'legacyQueuesEvents')).toMatchObject({
    FifoQueue: true,
    DeduplicationScope: 'messageGroup',
    FifoThroughputLimit: 'perMessageGroupId',
    MaximumMessageSize: 1024 * 1024,
    VisibilityTimeout: 120,
    RedrivePolicy: { maxReceiveCount: 5 },
  });
  expect(text(one(single, 'OutboxSubscription', 'legacy').Settings).replaceAll('\\', '')).toContain(
    '"aggregateTypes":["order"],"eventTypes":["Paid"]',
  );
});

test('batch size, concurrency, receives and visibility follow from the handler and its inbox, and can be set', () => {
  const limited = (MaximumConcurrency: number) => ({ ScalingConfig: { MaximumConcurrency } });
  expect(one(single, 'EventSourceMapping', 'inventory')).toMatchObject({
    BatchSize: 10,
    FunctionResponseTypes: ['ReportBatchItemFailures'],
    ...limited(20),
  });
  expect(one(single, 'EventSourceMapping', 'shipping').ScalingConfig).toBeUndefined();
  expect(one(consumers, 'EventSourceMapping', 'inventory')).toMatchObject(limited(5));
  expect(one(consumers, 'EventSourceMapping', 'shipping')).toMatchObject({ BatchSize: 4, ...limited(7) });
  expect(one(consumers, 'SQS::Queue', 'shippingQueuesEvents')).toMatchObject({
    VisibilityTimeout: 45,
    RedrivePolicy: { maxReceiveCount: 6 },
  });
});

test('markers outlast the queue, the dead-letter queue and the retained events', () => {
  const days = (of: Stack) =>
    one(of, 'Lambda::Function', 'Shipping').Environment.Variables.OUTBOX_MARKER_RETENTION_SECONDS / 86_400;
  expect([days(single), days(consumers)]).toEqual([45, 14 + 14 + 60]);
});

test('a subscription lies beside its handler, unless the outbox needs that stack first, so references run one way', () => {
  expect([needs(keys), needs(data), needs(consumers)]).toEqual([[], ['Keys'], ['Data', 'Keys']]);
  expect([needs(network), needs(isolated), needs(inVpc)]).toEqual([[], ['Network'], ['Isolated', 'Network']]);
  const registered = (of: Stack) => resources(of, 'OutboxSubscription').length;
  expect([data, consumers, nested].map(registered)).toEqual([2, 2, 1]);
});

test("the user's key encrypts every secret, queue and inbox", () => {
  const stores = [data, consumers].flatMap((each) =>
    ['SecretsManager::Secret', 'SQS::Queue', 'DynamoDB::Table'].flatMap((type) => resources(each, type, 'Outbox')),
  );
  expect(stores).toHaveLength(13);
  for (const store of stores) expect(text(store)).toContain('Keys:Exports');
});

test('another account may read its queue and use the key, through SQS only', () => {
  const partner = (policy) => policy.Statement.filter(({ Principal }) => text(Principal).includes('222222222222'));
  const [onQueue] = partner(one(data, 'QueuePolicy', 'partnerQueuesEvents').PolicyDocument);
  expect(onQueue.Action).toContain('sqs:ReceiveMessage');
  expect(onQueue.Action).not.toContain('sqs:SendMessage');
  expect(partner(one(keys, 'KMS::Key').KeyPolicy)).toMatchObject([
    { Condition: { StringLike: { 'kms:ViaService': ['sqs.*'] } } },
  ]);
});

test("an imported handler is mapped by its ARN and its role may consume, and the user's queue and bus may be sent to", () => {
  expect(resources(prod).filter(({ Type }) => /RDS|EC2/.test(Type))).toEqual([]);
  expect(one(prod, 'EventSourceMapping').FunctionName).toBe(LEGACY);
  expect(one(prod, 'IAM::Policy', 'legacyConsume').Roles).toEqual(['legacy']);
  expect(one(prod, 'SQS::Queue', 'Events').VisibilityTimeout).toBe(900);
  expect(statements(prod, 'billingSend').map(({ Resource }) => Resource)).toEqual([
    arn('sqs', 'billing.fifo', '222222222222'),
    arn('kms', 'key/billing', '222222222222'),
  ]);
  expect(statements(prod, 'analyticsSend')[0].Action).toEqual(['events:PutEvents', 'events:DescribeEventBus']);
  expect(text(statements(prod, 'Task'))).toContain(one(prod, 'Secret', 'ProducerRole').name);
});

test('dev and prod on one cluster share no name, database role or policy on a common IAM role', () => {
  const names = (of: Stack) => [
    ...resources(of).flatMap((resource) =>
      Object.entries(resource).flatMap(([property, value]) =>
        /^(?!Metric|Policy)\w*Name$/.test(property) && typeof value === 'string' && value !== LEGACY ? value : [],
      ),
    ),
    one(of, 'IAM::Policy', 'legacyConsume').PolicyName,
    ...(text(template(of)).match(/outbox_[a-z]+_[0-9a-f]{8}/g) ?? []),
  ];
  expect(names(dev).length).toBeGreaterThan(3);
  expect(names(dev).filter((name) => names(prod).includes(name))).toEqual([]);
});

test('with pg in isolated subnets the outbox adds the endpoints that the VPC lacks, and one group to a client', () => {
  const services = resources(isolated, 'VPCEndpoint').map(
    ({ ServiceName }) => /\.(\w+)"[\]}]*$/.exec(text(ServiceName))?.[1],
  );
  expect(services.sort()).toEqual(['events', 's3', 'secretsmanager']);
  expect(one(inVpc, 'Lambda::Function').VpcConfig.SecurityGroupIds).toHaveLength(2);
  expect(text(template(inVpc))).not.toContain('rds-data');
});

test("with pg and a way out there are no endpoints, and an imported cluster's group is opened on its port", () => {
  expect(resources(withNat, 'VPCEndpoint')).toEqual([]);
  expect(one(withNat, 'SecurityGroupIngress')).toMatchObject({ GroupId: 'sg-0123456789abcdef0', FromPort: 5433 });
  expect(one(withNat, 'Lambda::Function', 'Relay').VpcConfig.SubnetIds).toEqual(['subnet-0123456789abcdef0']);
});

test('the outbox command can find an outbox in a nested stack by the name of the root stack', () => {
  expect(Object.values(template(parent).Outputs)).toMatchObject([{ Description: DEPLOYMENT_OUTPUT_DESCRIPTION }]);
});

test("a producer deploys after its stack's subscriptions, so that they get its first event", () => {
  const registrations = resources(single, 'OutboxSubscription').map(({ name }) => name);
  expect(registrations).toHaveLength(3);
  expect(one(single, 'Lambda::Function', 'Checkout').DependsOn).toEqual(expect.arrayContaining(registrations));
});

test('a handler is pointed at a DynamoDB inbox only once that has been filled from any earlier one', () => {
  const registration = resources(single, 'OutboxSubscription').find(({ name }) => name.includes('shipping'));
  expect(one(single, 'Lambda::Function', 'Shipping').DependsOn).toContain(registration.name);
});
