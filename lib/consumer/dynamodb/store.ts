import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { type Copies, onlyCopy } from '../projection/copies.js';
import type { InboxStore, Question } from '../store.js';
import { dynamoDbInbox } from './inbox.js';
import { type Key, markerKey, type ProgressItem, progressKey } from './items.js';
import { InboxTable } from './table.js';
import type { Write } from './write.js';

export { defaultClient } from './inbox.js';

const copiesKey = (subscription: string): Key => ({ pk: `${subscription}#copies`, sk: 'copies' });

export function dynamoDbStore(client: DynamoDBClient, tableName: string): InboxStore<Write> {
  async function read<Item extends Key>(keys: readonly Key[]): Promise<(Item | undefined)[]> {
    const table = new InboxTable(client, tableName);
    await table.load(keys);
    return keys.map((key) => table.get<Item>(key));
  }

  return {
    open: async (rules, expected) => dynamoDbInbox(client, tableName, rules, expected),
    async readCopies(subscription) {
      const [item] = await read<Key & Copies>([copiesKey(subscription)]);
      const { revision, live, primary, second, retired } = item ?? onlyCopy(subscription);
      return { revision, live, primary, second, retired };
    },
    writeCopies: (subscription, copies) =>
      new InboxTable(client, tableName).commit([
        { put: { ...copies, ...copiesKey(subscription) }, ifRevision: copies.revision - 1 || 'absent' },
      ]),
    async reached(space, questions) {
      const keyOf = (asked: Question) => (asked.eventId ? markerKey(space, asked.eventId) : progressKey(space, asked));
      const items = await read<ProgressItem>(questions.map(keyOf));
      return questions.map((asked, at) => (items[at] && (asked.eventId ? asked : items[at])?.version) ?? null);
    },
    reader: {},
  };
}
