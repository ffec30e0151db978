import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { expect, test, vi } from 'vitest';
import { deployLocally } from '../../lib/local/index.js';
import { acknowledged } from '../../lib/local/lambda/batch-response.js';
import { allow, arn, CALL, deployed, lambda, resource, role, stack } from './templates.js';

const until = (check: () => unknown) => vi.waitFor(check, { timeout: 50_000, interval: 20 });
const SEND = `${CALL} return call('sqs', '/', { 'x-amz-target': 'AmazonSQS.SendMessage' }, { QueueUrl: event.url, MessageBody: 'hello' });`;

test("a function sees its template's environment and no other, and survives a timeout and a kill", async () => {
  const body = `if (event.hang) { console.log('hanging'); await new Promise(() => {}); }
    if (event.module) require(event.module);
    return [process.env.GREETING, process.env.HOME ?? process.env.AWS_ENDPOINT_URL_SQS ?? null];`;
  const local = await deployed(
    stack(
      lambda('Fn', body, {
        Environment: { Variables: { GREETING: 'hello', AWS_ENDPOINT_URL_SQS: 'http://127.0.0.1:1' } },
      }),
    ),
  );
  const fn = local.function('Fn');
  const killed = expect(fn.invoke({ hang: true })).rejects.toThrow('Runtime.ExitError');
  await until(() => expect(fn.logs).toContain('hanging'));
  expect(await fn.kill()).toBe(1);
  await killed;
  await expect(fn.invoke({ hang: true }, { timeoutSeconds: 0.05 })).rejects.toThrow(
    'Task timed out after 0.05 seconds',
  );
  await expect(fn.invoke({ module: 'pg' })).rejects.toThrow("Cannot find module 'pg'");
  expect(await fn.invoke({ module: '@aws-sdk/client-sqs/package.json' })).toEqual(['hello', null]);
});

test('a call needs the role, the resource policy and the key to allow it, and a permission can be taken and returned', async () => {
  const deny = { Effect: 'Deny', Principal: { AWS: '*' }, Action: 'sqs:*', Resource: '*' };
  const insecure = { ...deny, Condition: { Bool: { 'aws:SecureTransport': 'false' } } };
  const policy = (id: string, Statement: object) =>
    resource('SQS::QueuePolicy', { Queues: [{ Ref: id }], PolicyDocument: { Statement } });
  const local = await deployed(
    stack({
      ...lambda('Fn', SEND, { statements: [allow('sqs:Send*', [arn('Open'), arn('Barred'), arn('Encrypted')])] }),
      Key: resource('KMS::Key'),
      Open: resource('SQS::Queue'),
      Other: resource('SQS::Queue'),
      Barred: resource('SQS::Queue'),
      Encrypted: resource('SQS::Queue', { KmsMasterKeyId: arn('Key') }),
      OpenPolicy: policy('Open', insecure),
      BarredPolicy: policy('Barred', deny),
    }),
  );
  const fn = local.function('Fn');
  const send = (id: string) => fn.invoke({ url: local.queue(id).url });
  expect(await send('Other')).toContain('because no policy allows the sqs:SendMessage action');
  expect(await send('Barred')).toContain('explicit deny');
  expect(await send('Encrypted')).toContain('kms:GenerateDataKey');
  const restore = fn.deny('sqs:SendMessage');
  expect(await send('Open')).toContain('explicit deny');
  restore();
  expect(await send('Open')).toContain('MessageId');
  expect(local.queue('Open').messages()).toHaveLength(1);
  expect(local.problems).toHaveLength(2);
});

test("a function's connection to one of AWS's own host names is refused by name", async () => {
  // The name resolves to the stand-ins, so nothing could leave this machine.
  const body = `const lookup = (_name, _options, done) => done(null, '127.0.0.1', 4);
    const { port } = new URL(process.env.AWS_ENDPOINT_URL);
    await require('node:events').once(require('node:net').connect({ host: event.host, port, family: 4, lookup }), 'connect');`;
  const fn = (await deployed(stack(lambda('Fn', body)))).function('Fn');
  await fn.invoke({ host: 'localhost' });
  await expect(fn.invoke({ host: 'local.amazonaws.com' })).rejects.toThrow('does not call local.amazonaws.com');
});

test('a function in an isolated subnet reaches a service only through its endpoint', async () => {
  const resources = {
    Vpc: resource('EC2::VPC'),
    Subnet: resource('EC2::Subnet', { VpcId: { Ref: 'Vpc' } }),
    Queue: resource('SQS::Queue'),
    ...lambda('Fn', SEND, {
      statements: [allow('*')],
      VpcConfig: { SubnetIds: [{ Ref: 'Subnet' }], SecurityGroupIds: ['sg-1'] },
    }),
  };
  const local = await deployed(stack(resources));
  const send = () => local.function('Fn').invoke({ url: local.queue('Queue').url });
  expect(await send()).toContain('no NAT gateway and no open VPC endpoint for sqs');
  const Endpoint = resource('EC2::VPCEndpoint', {
    VpcId: { Ref: 'Vpc' },
    ServiceName: 'com.amazonaws.us-east-1.sqs',
    VpcEndpointType: 'Interface',
    PrivateDnsEnabled: true,
    SecurityGroupIds: ['sg-imported'],
  });
  await local.deploy(stack({ ...resources, Endpoint }));
  expect(await send()).toContain('MessageId');
});

test('a function that keeps invoking itself is stopped after 16 invocations', async () => {
  const body = `${CALL} console.log('ran');
    const headers = { 'x-amz-invocation-type': 'Event', 'x-amzn-trace-id': process.env._X_AMZN_TRACE_ID };
    await call('lambda', '/2015-03-31/functions/' + context.functionName + '/invocations', headers, {});
    return event;`;
  const local = await deployed(stack(lambda('Fn', body, { statements: [allow('lambda:InvokeFunction')] })));
  const fn = local.function('Fn');
  const reply = await new LambdaClient(local.clientConfig).send(
    new InvokeCommand({ FunctionName: fn.name, Payload: '[1]' }),
  );
  expect(reply.Payload.transformToString()).toBe('[1]');
  await until(() => expect(local.problems).toEqual(["App/Fn was stopped by Lambda's loop detection."]));
  expect(fn.logs).toHaveLength(16);
});

test.each([
  [null, ['a', 'b']],
  [{}, ['a', 'b']],
  [{ batchItemFailures: null }, ['a', 'b']],
  [{ batchItemFailures: [{ itemIdentifier: 'b' }] }, ['a']],
  [{ batchItemFailures: [{ itemIdentifier: 'c' }] }, []],
  [{ batchItemFailures: [{ itemIdentifier: '' }] }, []],
  [{ batchItemFailures: [{ id: 'b' }] }, []],
  ['text', []],
])('the batch response %j acknowledges %j, and everything if the mapping does not ask for one', (result, deleted) => {
  expect(acknowledged(['a', 'b'], { result }, true)).toEqual(deleted);
  expect(acknowledged(['a', 'b'], { result }, false)).toEqual(['a', 'b']);
});

const consumer = (statements: object[], VisibilityTimeout = 30) =>
  stack({
    Dead: resource('SQS::Queue', { FifoQueue: true }),
    Queue: resource('SQS::Queue', {
      FifoQueue: true,
      VisibilityTimeout,
      RedrivePolicy: { deadLetterTargetArn: arn('Dead'), maxReceiveCount: 2 },
    }),
    ...lambda(
      'Fn',
      `console.log(event.Records.map(({ body }) => body).join());
       return { batchItemFailures: event.Records.filter(({ body }) => body === 'bad').map(({ messageId }) => ({ itemIdentifier: messageId })) };`,
      { statements },
    ),
    Mapping: resource('Lambda::EventSourceMapping', {
      EventSourceArn: arn('Queue'),
      FunctionName: { Ref: 'Fn' },
      BatchSize: 2,
      FunctionResponseTypes: ['ReportBatchItemFailures'],
    }),
  });

test('a jump in time waits for a batch that is under way, which is then not delivered again', async () => {
  const slow = `console.log('began'); await new Promise((resolve) => setTimeout(resolve, 500));`;
  const local = await deployed(
    stack({
      Queue: resource('SQS::Queue'),
      ...lambda('Fn', slow, { statements: [allow('sqs:*')] }),
      Mapping: resource('Lambda::EventSourceMapping', { EventSourceArn: arn('Queue'), FunctionName: { Ref: 'Fn' } }),
    }),
  );
  const [fn, queue] = [local.function('Fn'), local.queue('Queue')];
  queue.send({ MessageBody: 'once' });
  await until(() => expect(fn.logs).toEqual(['began']));
  await local.advanceMinutes(5);
  expect([fn.logs, queue.messages()]).toEqual([['began'], []]);
});

test('a failed record blocks its group until it is dead-lettered', async () => {
  const local = await deployed(consumer([allow('sqs:*')]));
  const [fn, queue] = [local.function('Fn'), local.queue('Queue')];
  for (const body of ['one', 'bad', 'three'])
    queue.send({ MessageBody: body, MessageGroupId: 'g', MessageDeduplicationId: body });
  for (const logs of [['one,bad'], ['one,bad', 'bad,three']]) {
    await until(() => expect([fn.logs, fn.running]).toEqual([logs, 0]));
    await local.advanceMinutes(2);
  }
  await until(() => expect(local.queue('Dead').messages()).toMatchObject([{ body: 'bad' }]));
  expect(queue.messages()).toEqual([]);
});

test('a mapping that Lambda would refuse fails the deploy', async () => {
  await expect(deployLocally(consumer([allow('sqs:ReceiveMessage')]))).rejects.toThrow('sqs:DeleteMessage');
  await expect(deployLocally(consumer([allow('sqs:*')], 29))).rejects.toThrow("less than the function's timeout");
});

const scheduled = (action: string) =>
  stack({
    ...lambda('Fn', 'console.log(event.word);'),
    Starter: role('scheduler', [allow(action)]),
    Schedule: resource('Scheduler::Schedule', {
      ScheduleExpression: 'rate(5 minutes)',
      Target: { Arn: arn('Fn'), RoleArn: arn('Starter'), Input: '{"word":"tick"}' },
    }),
  });

test('a schedule fires on deploy, once after a jump, not while paused, and by hand', async () => {
  const local = await deployed(scheduled('lambda:InvokeFunction'), 'running');
  const fn = local.function('Fn');
  const ticks = (count: number) => until(() => expect([fn.logs.length, fn.running]).toEqual([count, 0]));
  await ticks(1);
  await local.advanceMinutes(2);
  await ticks(1);
  await local.advanceMinutes(60);
  await ticks(2);
  local.pauseSchedules();
  await local.advanceMinutes(60);
  await fn.fireSchedule();
  expect(fn.logs).toEqual(['tick', 'tick', 'tick']);

  await local.deploy(scheduled('lambda:GetFunction'));
  await expect(fn.fireSchedule()).rejects.toThrow('lambda:InvokeFunction');
  expect(local.problems).toEqual([expect.stringContaining('cannot reach its target')]);
});
