import { type Command, InvalidArgumentError, Option } from 'commander';
import { OutboxError } from '../errors.js';
import { type Link, linkTo, sendToInbox, sendToLambda, sendToModule } from '../operations/consumer-link.js';
import { DEFAULT_WAIT_SECONDS, type Reconciliation } from '../operations/reconcile/reconcile.js';
import { approveQuery } from '../operations/reconcile/snapshot.js';
import { limitOption, nonBlank, seconds } from './arguments.js';
import { table } from './output.js';
import type { Session } from './session.js';
import { count, number } from './text.js';

/** What `rebuild` and `reconcile` share. */
export interface ConsumerAccess {
  readonly handler?: string;
  readonly function?: string;
  readonly wait: number;
  readonly limit: number;
}

export const withConsumerAccess = (command: Command): Command =>
  command
    .option(
      '--function <name>',
      "the consumer's Lambda function (default: the one that the construct subscribed)",
      nonBlank,
    )
    .addOption(
      new Option('--handler <file>', 'or a module that exports its handler, to run here')
        .argParser(nonBlank)
        .conflicts('function'),
    )
    .option('--wait <duration>', 'how long an event that is on its way may take', wait, DEFAULT_WAIT_SECONDS)
    .addOption(limitOption());

function wait(text: string): number {
  const value = /^\d+$/.test(text.trim()) ? Number(text) : seconds(text);
  if (value > 6 * 3600) throw new InvalidArgumentError('Give at most 6h.');
  return value;
}

/** With `inboxWillDo`, a consumer that is not named anywhere is stood in for by its inbox. */
export async function openLink(
  session: Session,
  name: string,
  access: ConsumerAccess,
  inboxWillDo = false,
): Promise<Link> {
  const { db, subscription } = await session.subscription(name);
  const functionName = access.function ?? subscription.inbox?.functionArn;
  const open = async () => {
    if (access.handler) return sendToModule(access.handler, subscription, (await session.target()).database);
    if (functionName) return sendToLambda(functionName);
    if (inboxWillDo) return sendToInbox(db, subscription);
    throw new OutboxError(`Name the consumer of ${subscription.name} with --handler FILE or --function NAME.`);
  };
  return linkTo(db, subscription, await open(), (step, done) =>
    session.output.progress(done === undefined ? step : `${step}: ${number(done)}`),
  );
}

export const confirmQuery = (session: Session, link: Link): Promise<void> =>
  approveQuery(link, session.operator, (query) => {
    for (const line of query.trim().split(/\r?\n/)) session.output.quote(`  ${line.replaceAll('\t', '  ')}`);
    return session.confirm("The consumer's snapshot query, above, is new. It will run with your database privileges.");
  });

export function describeReconciliation(found: Reconciliation): string[] {
  const { space, unit, compared, lagging, diverged, missing, unchecked, differences } = found;
  const rows = differences.map((each) => [
    each.aggregateType,
    each.aggregateId,
    each.finding,
    each.authorityVersion,
    each.consumerVersion,
    each.problem,
  ]);
  const unlisted = lagging + diverged - rows.length;
  return [
    `Compared ${count(compared, unit)} with ${space}: ${number(diverged)} diverged, ${number(lagging)} lagging.`,
    ...(missing > 0
      ? [`The consumer has ${number(compared - missing)} of the authority's ${count(compared, unit)}.`]
      : []),
    ...(unchecked > 0 ? [`${count(unchecked, 'aggregate')} moved on before the invariant could be checked.`] : []),
    ...(rows.length > 0 ? table(['type', 'id', 'finding', 'authority', 'consumer', 'problem'], rows) : []),
    ...(unlisted > 0 ? [`And ${number(unlisted)} more. Raise --limit to see them.`] : []),
  ];
}
