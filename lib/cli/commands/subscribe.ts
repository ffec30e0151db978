import { type Command, Option } from 'commander';
import { type DestinationSettings, destinationKind } from '../../destinations/registry.js';
import { OutboxError } from '../../errors.js';
import { isMissingQueue, queueAttributes } from '../../operations/queues.js';
import { hasRemovedEvents } from '../../operations/retention.js';
import { subscribe } from '../../operations/subscribe.js';
import { checkSubscriptionName } from '../../subscription-name.js';
import { list, nonBlank } from '../arguments.js';
import { explain } from '../explain.js';
import type { Session } from '../session.js';

interface Options {
  readonly queueUrl?: string;
  readonly eventBus?: string;
  readonly deadLetterQueueUrl?: string;
  readonly aggregateType?: string[];
  readonly eventType?: string[];
  readonly strict?: boolean;
  readonly inboxTable?: string;
  readonly from: 'now' | 'beginning';
  readonly queueCheck: boolean;
}

export function subscribeCommand(program: Command, session: Session): void {
  program
    .command('subscribe <name>')
    .description('create or change a subscription; a repeat changes nothing')
    .option('--queue-url <url>', 'the SQS FIFO queue to send to', nonBlank)
    .addOption(
      new Option('--event-bus <name>', 'or the EventBridge bus, by name or ARN').conflicts([
        'queueUrl',
        'deadLetterQueueUrl',
      ]),
    )
    .option(
      '--dead-letter-queue-url <url>',
      "where its failures go (default: as the queue's redrive policy says)",
      nonBlank,
    )
    .option('--aggregate-type <types>', 'only these aggregate types', list)
    .addOption(new Option('--event-type <types>', 'only these event types').argParser(list).conflicts('strict'))
    .option('--strict', 'its consumer waits for every version')
    .option('--inbox-table <name>', "its consumer's DynamoDB inbox, for the command held", nonBlank)
    .addOption(
      new Option('--from <start>', 'where a new subscription starts').choices(['now', 'beginning']).default('now'),
    )
    .option('--no-queue-check', 'accept a queue that does not exist yet')
    .action(async (name: string, options: Options) => {
      const destination = destinationOf(options);
      checkSubscriptionName(name);
      destinationKind(destination).check(destination);
      const db = await session.database();
      if (options.queueUrl && options.queueCheck) await checkQueue(options.queueUrl, session);
      const { change, active } = await subscribe(db, {
        name,
        destination,
        aggregateTypes: options.aggregateType,
        eventTypes: options.eventType,
        strictOrder: options.strict,
        inbox: options.inboxTable ? { type: 'dynamodb', tableName: options.inboxTable } : undefined,
        from: options.from,
      });
      session.output.result({ name, change, active }, [
        `Subscription ${name}: ${change}.`,
        ...(active
          ? []
          : ['It is waiting for older transactions or copying history. A relay finishes that; no event is missed.']),
      ]);
      if (options.from !== 'beginning') return;
      if (change !== 'created') {
        session.output.note(
          `--from applies only to a new subscription. To send history again: outbox replay ${name} --all`,
        );
      } else if (await hasRemovedEvents(db)) {
        session.output.note('warning: Retention has removed older events, so it starts with the oldest that are kept.');
      }
    });
}

function destinationOf({ queueUrl, eventBus, deadLetterQueueUrl }: Options): DestinationSettings {
  if (queueUrl) return { type: 'sqs', queueUrl, deadLetterQueueUrl };
  if (eventBus) return { type: 'eventbridge', eventBus };
  throw new OutboxError('Say where its events go: --queue-url URL or --event-bus NAME.');
}

// Only a sure answer refuses. The relay may well have credentials that the operator lacks.
async function checkQueue(queueUrl: string, session: Session): Promise<void> {
  await queueAttributes(queueUrl).catch((error: unknown) => {
    if (isMissingQueue(error)) {
      throw new OutboxError(`There is no queue ${queueUrl}. Create it or correct the URL, or add --no-queue-check.`);
    }
    session.output.note(`warning: The queue could not be checked. ${explain(error)}`);
  });
}
