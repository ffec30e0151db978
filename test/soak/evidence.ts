import { append, appendMessage, type Comparison, compare, type Histories, only } from './checker.js';
import { queueOf } from './deploy.js';
import type { World } from './world.js';

const LEDGER = `SELECT account, concat_ws(' ', version, type, amount, memo) AS fact FROM ledger ORDER BY version`;
const EFFECTS = 'SELECT account, fact FROM effects ORDER BY turn';

/** Starts to record what each queue accepts. `judge` then holds that, and the consumers' effects, against the ledger. */
export function gatherEvidence(world: World) {
  const arrived = { plain: new Map(), aurora: new Map(), dynamodb: new Map() };
  const tally = { deduplicated: 0, sentBy: {} as Record<string, number> };
  for (const [subscription, histories] of Object.entries(arrived)) {
    queueOf(world, subscription).arrivals.watch(({ body, deduplicated, senderId }) => {
      tally.sentBy[senderId] = (tally.sentBy[senderId] ?? 0) + 1;
      if (deduplicated) tally.deduplicated++;
      else appendMessage(histories, body);
    });
  }

  // The verdict comes at the end. This puts the moment, and the relay, beside the faults in the log.
  const reached = new Map<string, number>();
  queueOf(world, 'plain').arrivals.watch(({ body, groupId, senderId }) => {
    const [version, last] = [Number(/"aggregateversion":"(\d+)"/.exec(body)[1]), reached.get(groupId) ?? 0];
    if (version > last + 1) world.log(`${senderId} sent version ${version} of ${groupId} next after ${last}`);
    if (version > last) reached.set(groupId, version);
  });

  async function read(query: string): Promise<Histories> {
    const histories = new Map();
    for (const { account, fact } of await world.sql(query)) append(histories, account, fact);
    return histories;
  }

  async function judge(): Promise<Record<string, Comparison>> {
    const ledger = await read(LEDGER);
    const savings = only(ledger, (account) => account.startsWith('savings '));
    const flagged = only(ledger, (_, type) => type === 'Flagged');
    const items: any[] = await world.aws.dynamoDb.items('effects');
    const inDynamoDb: Histories = new Map(items.map(({ pk, facts }) => [pk.S, facts.L.map(({ S }) => S)]));
    return {
      'plain queue': compare(ledger, arrived.plain, 'at least once'),
      'Aurora queue': compare(savings, arrived.aurora, 'at least once'),
      'Aurora effects': compare(savings, await read(EFFECTS), 'once'),
      'DynamoDB queue': compare(flagged, arrived.dynamodb, 'at least once'),
      'DynamoDB effects': compare(flagged, inDynamoDb, 'once'),
    };
  }

  return { tally, judge };
}
