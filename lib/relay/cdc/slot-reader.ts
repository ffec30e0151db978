import pg from 'pg';
import { LogicalReplicationService, type Pgoutput, PgoutputPlugin } from 'pg-logical-replication';
import type { Database } from '../../database/database.js';
import { OutboxError } from '../../errors.js';
import { type EventRow, StreamedEvent } from './streamed-event.js';

export interface SlotListener {
  /** Nothing more is read until a returned promise settles. */
  event(event: StreamedEvent): Promise<void> | undefined;
  mark(name: string): void;
  commit(endLsn: string): void;
  broken(error: unknown): void;
}

interface Start {
  readonly slot: string;
  readonly confirmedLsn: string;
}

const SILENCE_MS = 30_000;
const BYTE_ORDER_MARK = Buffer.from('\uFEFF');
const SESSION_OPTIONS = '-c TimeZone=UTC -c DateStyle=ISO';

/** Leaves every column as text, so that a payload's numbers stay exact. */
class TextPlugin extends PgoutputPlugin {
  constructor(private readonly begun: Promise<Start>) {
    super({ protoVersion: 1, publicationNames: ['outbox_events'], messages: true });
  }

  override async start(client: pg.Client) {
    const { slot, confirmedLsn } = await this.begun;
    return super.start(client, slot, confirmedLsn);
  }

  override parse(buffer: Buffer) {
    const message = super.parse(buffer);
    if (message.tag === 'relation') for (const column of message.columns) column.parser = String;
    // The library's decoder drops this character from the start of a value.
    return Object.assign(message, { exact: !buffer.includes(BYTE_ORDER_MARK) });
  }
}

function signIn<Result>(db: Database, open: (config: pg.ClientConfig) => Promise<Result>): Promise<Result> {
  if (db.signIn) return db.signIn(open);
  throw new OutboxError('CDC needs a direct connection, and this relay uses the Data API.');
}

/** Throws unless this role may open a replication connection. */
export const checkCanStream = (db: Database): Promise<void> =>
  signIn(db, async (config) => {
    const client = new pg.Client({ ...config, replication: 'database' } as pg.ClientConfig).on('error', () => {});
    await client.connect().finally(() => client.end());
  });

/** Reads committed events from the slot, in commit order. It connects at once, so as to be ready when the slot is. */
export class SlotReader {
  private service: LogicalReplicationService | undefined;
  private listener: SlotListener | undefined;
  private begin: (start: Start) => void = () => {};
  private readonly ended: Promise<unknown>;
  private confirmedLsn = '';
  private askedAt: number | undefined;
  private closed = false;

  constructor(db: Database) {
    const begun = new Promise<Start>((resolve) => {
      this.begin = resolve;
    });
    this.ended = this.read(db, begun).catch((error: unknown) => error);
  }

  start(start: Start, listener: SlotListener): void {
    this.confirmedLsn = start.confirmedLsn;
    this.listener = listener;
    this.begin(start);
    void this.ended.then((error) => this.listener?.broken(error));
  }

  /** Lets the server drop the WAL before `lsn`. It also asks for an answer, which shows a dead connection. */
  confirm(lsn: string): void {
    if (performance.now() - (this.askedAt ?? Infinity) > SILENCE_MS) {
      this.listener?.broken(new Error('The replication connection has gone silent.'));
    }
    this.askedAt ??= performance.now();
    this.confirmedLsn = lsn;
    this.acknowledge(true);
  }

  /** The connection stays open for a last `confirm`. */
  stopListening(): void {
    this.listener = undefined;
  }

  close(): void {
    this.closed = true;
    this.stopListening();
    // Not awaited: a dead peer never answers.
    void this.service?.stop().catch(() => {});
  }

  private async read(db: Database, begun: Promise<Start>): Promise<never> {
    await signIn(db, async (config) => {
      if (this.closed) return;
      this.service = new LogicalReplicationService(
        { ...config, options: `${config.options ?? ''} ${SESSION_OPTIONS}` },
        { acknowledge: { auto: false, timeoutSeconds: 0 }, flowControl: { enabled: true } },
      );
      const failed = new Promise((_, reject) => this.service?.on('error', reject));
      this.service.on('data', (_, message) => this.receive(message));
      this.service.on('heartbeat', (_, __, wantsAnswer) => {
        this.askedAt = undefined;
        if (wantsAnswer) this.acknowledge(false);
      });
      await Promise.race([this.service.subscribe(new TextPlugin(begun), ''), failed]);
    });
    throw new Error('The server ended the replication stream.');
  }

  private receive(message: Pgoutput.Message & { exact: boolean }): Promise<void> | undefined {
    this.askedAt = undefined;
    if (!this.listener) return undefined;
    // Another table's rows come only from a publication that was tampered with, which the next checkpoint finds.
    if (message.tag === 'insert' && 'streamed_to' in message.new) {
      return this.listener.event(new StreamedEvent(message.new as EventRow, message.exact));
    }
    if (message.tag === 'message') this.listener.mark(message.prefix);
    else if (message.tag === 'commit') this.listener.commit(message.commitEndLsn as string);
    return undefined;
  }

  // The library confirms one byte more than it is given, which would skip a transaction that commits right there.
  private acknowledge(wantsAnswer: boolean): void {
    const [high, low = ''] = this.confirmedLsn.split('/');
    const before = BigInt(`0x${high}${low.padStart(8, '0')}`) - 1n;
    void this.service?.acknowledge(
      `${(before >> 32n).toString(16)}/${(before & 0xffffffffn).toString(16)}`,
      wantsAnswer,
    );
  }
}
