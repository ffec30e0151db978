import { RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Key } from 'aws-cdk-lib/aws-kms';
import { expect, test } from 'vitest';
import { ShopStack } from '../../examples/shop/stack.js';
import { Inbox, Outbox, type OutboxProps } from '../../lib/cdk.js';
import { OutboxStack } from '../../lib/stacks/outbox-stack.js';
import { plainFunction } from '../constructs/parts.js';
import { newApp } from '../support/local.js';
import { startPython } from './python.js';

// CDK's own opinion is the job of the tests of synthesis.

const linter = startPython(`
import json, sys
from cfnlint.api import lint
for template in sys.stdin:
    print(json.dumps([f"{m.rule.id} {'/'.join(map(str, getattr(m, 'path', [])))}: {m.message}" for m in lint(template)]))`);

/** Findings that are no fault, each with the reason. */
const KNOWN: Record<string, RegExp> = {
  'CDK writes DependsOn for whole constructs, which repeats some references': /^W3005 /,
  "this release's list of engine versions is older than the one in CDK":
    /^E3690 .*EngineVersion: '17\.9' is not one of/,
};

async function lint(template: object): Promise<string[]> {
  linter.write(JSON.stringify(template));
  return JSON.parse(await linter.read());
}

const seen: string[] = [];

async function faultsOf(app): Promise<string[]> {
  const findings: string[] = [];
  for (const { template } of app.synth().stacks) findings.push(...(await lint(template)));
  seen.push(...findings);
  return findings.filter((finding) => !Object.values(KNOWN).some((known) => known.test(finding)));
}

test('cfn-lint finds no fault in the stacks that cdk deploy deploys', async () => {
  const app = newApp();
  const { outbox } = new OutboxStack(app, 'Outbox', { alarmEmail: 'ops@example.com' });
  new ShopStack(app, 'Shop', { outbox });
  expect(await faultsOf(app)).toEqual([]);
});

const LAYOUTS: Record<string, (stack: Stack) => OutboxProps> = {
  'over pg, with a key of its own': (stack) => ({ database: { driver: 'pg' }, encryptionKey: new Key(stack, 'Key') }),
  'with CDC': () => ({ cdc: true, removalPolicy: RemovalPolicy.SNAPSHOT }),
  'on demand': () => ({ onDemand: true, removalPolicy: RemovalPolicy.DESTROY }),
};

test.each(Object.keys(LAYOUTS))('cfn-lint finds no fault in an outbox %s', async (layout) => {
  const app = newApp();
  const stack = new Stack(app, 'App');
  const outbox = new Outbox(stack, 'Outbox', LAYOUTS[layout](stack));
  const { network } = outbox.database;
  const handler = (id: string) => plainFunction(stack, id, network?.placement);
  outbox.addProducer(handler('Checkout'));
  outbox.subscribe('ledger', { handler: handler('Ledger'), inbox: Inbox.aurora(), ordering: 'strict' });
  outbox.subscribe('shipping', { handler: handler('Shipping'), inbox: Inbox.dynamoDb() });
  outbox.subscribe('partner', { consumerAccount: '222222222222' });
  expect(await faultsOf(app)).toEqual([]);
});

test('each known finding still occurs', () => {
  expect(Object.keys(KNOWN).filter((reason) => !seen.some((finding) => KNOWN[reason].test(finding)))).toEqual([]);
});

test('cfn-lint does find a fault', async () => {
  const Queue = { Type: 'AWS::SQS::Queue', Properties: { VisibilityTimeout: 50_000 } };
  expect(await lint({ Resources: { Queue } })).toContainEqual(expect.stringMatching(/^E\d+ .*VisibilityTimeout/));
});
