import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import { Duration, Stack } from 'aws-cdk-lib';
import { LambdaRestApi } from 'aws-cdk-lib/aws-apigateway';
import { EventBus, Rule, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction, SqsQueue } from 'aws-cdk-lib/aws-events-targets';
import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { Code, Function as Lambda, Runtime } from 'aws-cdk-lib/aws-lambda';
import { SqsEventSource } from 'aws-cdk-lib/aws-lambda-event-sources';
import { NodejsFunction } from 'aws-cdk-lib/aws-lambda-nodejs';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { HostedRotation, Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { expect, test } from 'vitest';
import { deployLocally } from '../../lib/local/index.js';
import { clusterOf } from '../constructs/parts.js';
import { deployApp, eventually, newApp } from '../support/local.js';
import { openClient } from '../support/postgres.js';

// An app as people really have them: a real account, two stages, and much that has nothing to do with an outbox.
const app = newApp();
const stack = new Stack(app, 'Dev', { env: { account: '111122223333', region: 'eu-west-1' } });
new Queue(new Stack(app, 'Prod', { env: { account: '444455556666', region: 'eu-west-1' } }), 'Orders');

const orders = new Queue(stack, 'Orders', { queueName: 'orders' });
const uploads = new Bucket(stack, 'Uploads');
const web = new NodejsFunction(stack, 'Web', {
  entry: 'test/local/fixtures/send-order.ts',
  runtime: Runtime.NODEJS_24_X,
  timeout: Duration.seconds(30),
  environment: {
    BUCKET: uploads.bucketName,
    QUEUE_URL: orders.queueUrl,
    OTHER_URL: new Queue(stack, 'Other').queueUrl,
  },
  bundling: { logLevel: 'error' as never },
});
Queue.fromQueueArn(stack, 'ByArn', stack.formatArn({ service: 'sqs', resource: 'orders' })).grantSendMessages(web);
uploads.grantReadWrite(web);
web.role.addManagedPolicy(ManagedPolicy.fromAwsManagedPolicyName('AmazonS3ReadOnlyAccess'));
new LambdaRestApi(stack, 'Api', { handler: web });

const folder = mkdtempSync(join(app.outdir, 'legacy-'));
writeFileSync(
  join(folder, 'worker.js'),
  `exports.run = (event, context, done) => void setTimeout(() => (console.log(event.Records[0].body), done(event.fail)), 1);`,
);
const legacy = new Lambda(stack, 'Legacy', {
  runtime: Runtime.NODEJS_22_X,
  handler: 'worker.run',
  timeout: Duration.seconds(30),
  code: Code.fromAsset(folder),
});
legacy.addAlias('live').addEventSource(new SqsEventSource(orders));

const report = new Lambda(stack, 'Report', {
  runtime: Runtime.PYTHON_3_13,
  handler: 'index.run',
  code: Code.fromInline('pass'),
});
new Rule(stack, 'Nightly', {
  schedule: Schedule.cron({ hour: '3', minute: '0' }),
  targets: [new LambdaFunction(report)],
});

const eventBus = new EventBus(stack, 'Bus');
const eventPattern = { detailType: ['OrderPaid'], detail: { data: { country: ['NZ'] } } };
new Rule(stack, 'Paid', { eventBus, eventPattern, targets: [new SqsQueue(new Queue(stack, 'PaidOrders'))] });

const cluster = clusterOf(stack);
cluster.addRotationSingleUser();
new Secret(stack, 'Hosted').addRotationSchedule('Rotation', { hostedRotation: HostedRotation.postgreSqlSingleUser() });

const local = await deployApp(app, { omit: ['Prod', 'AWS::S3', 'Dev/Api', 'Report', 'Nightly'] });

test('stacks for two accounts are refused until one is omitted', async () => {
  await expect(deployLocally(app)).rejects.toThrow(/one account in one region.*\n.*Dev .*\n.*Prod /);
});

test('one refusal names every resource, runtime and schedule that the runner lacks', async () => {
  const { message } = await deployLocally(app, { omit: ['Prod'] }).catch((error) => error);
  expect(message).toContain('AWS::S3::Bucket (Dev/Uploads/Resource)');
  expect(message).toContain('AWS::ApiGateway::RestApi (Dev/Api/Resource)');
  expect(message).toContain('the runtime python3.13 of AWS::Lambda::Function (Dev/Report/Resource)');
  expect(message).toContain('the schedule cron(0 3 * * ? *) of AWS::Events::Rule (Dev/Nightly/Resource)');
});

test("secrets with AWS's own rotations deploy, and keep working", async () => {
  await local.rotateSecrets();
  expect((await (await openClient(local.database().url)).query('SELECT 1')).rowCount).toBe(1);
});

test('a misspelt name in omit is refused', async () => {
  await expect(deployLocally(app, { omit: ['Prod', 'Upload'] })).rejects.toThrow('omit names Upload,');
});

test("a NodejsFunction uses the runtime's SDK, and its message reaches a callback handler behind an alias", async () => {
  expect(await local.function(web).invoke({ to: 'QUEUE_URL' })).toMatch(/^omitted-/);
  await eventually(() => expect(local.queue(orders).messages()).toEqual([]));
  expect(local.function(legacy).logs).toEqual(['an order']);
  await expect(local.function(legacy).invoke({ Records: [{}], fail: 'no stock' })).rejects.toThrow('no stock');
});

test('a denied call names the managed policy that the runner could not read', async () => {
  await expect(local.function(web).invoke({ to: 'OTHER_URL' })).rejects.toThrow(
    /does not know .*AmazonS3ReadOnlyAccess/,
  );
});

test("a rule matches and delivers events in EventBridge's shape", async () => {
  const Entries = ['NZ', 'FR'].map((country) => ({
    EventBusName: local.resource(eventBus).ref,
    Source: 'shop',
    DetailType: 'OrderPaid',
    Detail: JSON.stringify({ data: { country } }),
  }));
  await new EventBridgeClient(local.clientConfig).send(new PutEventsCommand({ Entries }));
  expect(
    local
      .queue('PaidOrders')
      .messages()
      .map(({ body }) => JSON.parse(body)),
  ).toMatchObject([{ source: 'shop', 'detail-type': 'OrderPaid', detail: { data: { country: 'NZ' } } }]);
});
