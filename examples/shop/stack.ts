import { readFileSync } from 'node:fs';
import { Inbox, type Outbox } from 'aurora-outbox/cdk';
import { CfnOutput, RemovalPolicy, Stack, type StackProps, Validations } from 'aws-cdk-lib';
import { AttributeType, BillingMode, Table } from 'aws-cdk-lib/aws-dynamodb';
import { EventBus, Rule } from 'aws-cdk-lib/aws-events';
import { SqsQueue } from 'aws-cdk-lib/aws-events-targets';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { ShopFunction } from './shop-function.js';

export interface ShopStackProps extends StackProps {
  readonly outbox: Outbox;
  /** The one that the outbox has. @default RemovalPolicy.RETAIN */
  readonly removalPolicy?: RemovalPolicy;
}

/** Checkout changes orders, and five consumers follow them, each at its own pace. */
export class ShopStack extends Stack {
  constructor(scope: Construct, id: string, { outbox, removalPolicy, ...props }: ShopStackProps) {
    super(scope, id, { description: 'aurora-outbox: the example shop', ...props });

    const checkout = new ShopFunction(this, 'Checkout', 'checkout', outbox);
    outbox.addProducer(checkout);
    new CfnOutput(this, 'CheckoutFunction', { value: checkout.functionName });

    const inventory = outbox.subscribe('inventory', {
      handler: new ShopFunction(this, 'Inventory', 'inventory', outbox),
      eventTypes: ['OrderPaid', 'OrderCancelled'],
      inbox: Inbox.aurora(),
      ordering: 'strict',
    });
    const summary = outbox.subscribe('order-summary', {
      handler: new ShopFunction(this, 'OrderSummary', 'order-summary', outbox),
      inbox: Inbox.aurora(),
      ordering: 'strict',
    });
    const checkoutRole = outbox.producerRole.roleName;
    const [inventoryRole, summaryRole] = [inventory, summary].map(({ databaseRole }) => databaseRole?.roleName);
    const tables = `${readFileSync(new URL('schema.sql', import.meta.url), 'utf8')}
      GRANT USAGE ON SCHEMA shop TO ${checkoutRole}, ${inventoryRole}, ${summaryRole};
      GRANT SELECT, INSERT, UPDATE ON shop.orders TO ${checkoutRole};
      GRANT SELECT, INSERT ON shop.stock_movements TO ${inventoryRole};
      GRANT SELECT, INSERT, UPDATE ON shop.order_summary_copies TO ${summaryRole};`;
    outbox.runSql(this, 'Tables', tables, [inventory, summary]);

    const shipments = new Table(this, 'Shipments', {
      partitionKey: { name: 'orderId', type: AttributeType.STRING },
      billingMode: BillingMode.PAY_PER_REQUEST,
      pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
      removalPolicy: removalPolicy === RemovalPolicy.DESTROY ? removalPolicy : RemovalPolicy.RETAIN,
    });
    const shipping = new ShopFunction(this, 'Shipping', 'shipping', outbox);
    shipping.addEnvironment('SHIPMENTS_TABLE', shipments.tableName);
    shipments.grant(shipping, 'dynamodb:UpdateItem');
    outbox.subscribe('shipping', { handler: shipping, eventTypes: ['OrderPaid'], inbox: Inbox.dynamoDb() });

    outbox.subscribe('email', { handler: new ShopFunction(this, 'Email', 'email', outbox), eventTypes: ['OrderPaid'] });

    const eventBus = new EventBus(this, 'Analytics', { eventBusName: `${this.stackName}-analytics` });
    const feed = new Queue(this, 'AnalyticsFeed', { enforceSSL: true });
    Validations.of(feed).acknowledge({ id: 'AwsSolutions-SQS3', reason: 'No function reads it, so nothing fails.' });
    const rule = new Rule(this, 'AllOrders', {
      eventBus,
      eventPattern: { source: [outbox.source] },
      targets: [new SqsQueue(feed)],
    });
    // A bus drops what no rule matches.
    outbox.subscribe('analytics', { eventBus }).node.addDependency(rule);
  }
}
