import { hostname } from 'node:os';
import type { Command } from 'commander';
import { connect } from '../database/connect.js';
import type { ConnectOptions, Database } from '../database/database.js';
import { OutboxError } from '../errors.js';
import { requireCurrentSchema } from '../operations/schema-version.js';
import { findSubscription, listSubscriptions, type Subscription } from '../operations/subscriptions.js';
import { aimHints } from './hints.js';
import { Output } from './output.js';
import { findTarget, type Target, type TargetOptions } from './target.js';
import type { Terminal } from './terminal.js';
import { printable } from './text.js';

interface GlobalOptions extends TargetOptions {
  readonly json?: boolean;
  readonly yes?: boolean;
}

// Repairs read rows after locking them, and a SERIALIZABLE operator could fail a SERIALIZABLE producer.
const OPERATOR_CONNECTION = { sessionSettings: { default_transaction_isolation: 'read committed' } };

/** What every command shares during one run. */
export class Session {
  readonly output: Output;
  /** Who is at the keyboard, for the audit log. */
  readonly operator = `${process.env.USER ?? process.env.USERNAME ?? 'unknown'}@${hostname()}`;
  /** For a command that gives its answer and still has to fail. */
  exitCode = 0;
  private found: Promise<Target> | undefined;
  private db: Database | undefined;
  private schemaIsCurrent = false;

  constructor(
    readonly terminal: Terminal,
    private readonly program: Command,
  ) {
    const commands = () => program.commands.map((command) => command.name());
    this.output = new Output(
      terminal,
      () => this.options.json === true,
      (line) => aimHints(line, commands(), this.options),
    );
  }

  private get options(): GlobalOptions {
    return this.program.opts();
  }

  target(): Promise<Target> {
    this.found ??= findTarget(this.options);
    return this.found;
  }

  /** The database, whatever state its schema is in. */
  async connect(options: ConnectOptions = OPERATOR_CONNECTION): Promise<Database> {
    this.db ??= connect((await this.target()).database, options);
    return this.db;
  }

  /** The database, once it is known to have every migration. */
  async database(options?: ConnectOptions): Promise<Database> {
    const db = await this.connect(options);
    await requireCurrentSchema(db);
    this.schemaIsCurrent = true;
    return db;
  }

  async subscription(name: string): Promise<{ db: Database; subscription: Subscription }> {
    const db = await this.database();
    return { db, subscription: await findSubscription(db, name) };
  }

  /** Up to `limit` rows, of the named subscription or of each in turn. */
  async collect<Row>(
    name: string | undefined,
    limit: number,
    list: (db: Database, subscription: Subscription, limit: number) => Promise<Row[]>,
  ): Promise<Row[]> {
    const db = await this.database();
    let rows: Row[] = [];
    for (const subscription of name === undefined ? await listSubscriptions(db) : [await findSubscription(db, name)]) {
      if (rows.length < limit) rows = rows.concat(await list(db, subscription, limit - rows.length));
    }
    return rows;
  }

  /** Returns only if the operator agrees to `consequence`, a sentence such as "This drops 3 events." */
  async confirm(consequence: string): Promise<void> {
    if (this.options.yes) return;
    const { stdin, stderr } = this.terminal;
    if (!stdin.isTTY || !stderr.isTTY)
      throw new OutboxError(`${consequence} Nothing was changed: add --yes to go ahead.`);
    this.output.endProgress();
    const { default: ask } = await import('@inquirer/confirm');
    const question = { message: `${printable(consequence)} Go ahead?`, default: false };
    // Ctrl-C at the prompt rejects.
    const agreed = await ask(question, { input: stdin, output: stderr }).catch(() => false);
    if (!agreed) throw new OutboxError('Nothing was changed.');
  }

  async close(): Promise<void> {
    this.output.endProgress();
    // Whatever the command has set free must not wait for an on-demand relay's next start.
    if (this.schemaIsCurrent) await this.db?.wakeRelay?.();
    await this.db?.close();
  }
}
