import type { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { DestinationSettings } from '../../destinations/registry.js';
import type { EndpointService } from '../database/props.js';
import { allow, allowKey } from '../permissions.js';
import type { SubscriptionProps } from './props.js';

/** What the relay needs in order to send to a destination. */
interface Wiring {
  readonly destination: DestinationSettings;
  readonly permissions: PolicyStatement[];
  readonly service: EndpointService;
}

/** The user's own resource that events go to. Without one, the subscription makes a queue. */
export const givenDestination = ({ queue, eventBus }: SubscriptionProps) => queue ?? eventBus;

export function wiringOf(
  { eventBus, queue: theirQueue }: SubscriptionProps,
  { queue, deadLetterQueue }: { readonly queue?: IQueue; readonly deadLetterQueue?: IQueue },
): Wiring {
  if (eventBus) {
    return {
      destination: { type: 'eventbridge', eventBus: eventBus.eventBusArn },
      permissions: [allow(['events:PutEvents', 'events:DescribeEventBus'], eventBus.eventBusArn)],
      service: 'events',
    };
  }
  const { queueUrl, queueArn } = queue as IQueue;
  return {
    destination: { type: 'sqs', queueUrl, deadLetterQueueUrl: deadLetterQueue?.queueUrl },
    permissions: [
      allow(['sqs:SendMessage', 'sqs:GetQueueAttributes'], queueArn),
      ...allowKey(theirQueue?.encryptionMasterKey, 'write', 'sqs'),
    ],
    service: 'sqs',
  };
}
