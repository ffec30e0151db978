import { readFileSync } from 'node:fs';
import { connect, type Database } from 'aurora-outbox';
import { deployLocally, type LocalDeployment } from 'aurora-outbox/local';
import { App } from 'aws-cdk-lib';
import pRetry from 'p-retry';
import { scratchFolder } from '../../../lib/local/janitor.js';
import { OutboxStack } from '../../../lib/stacks/outbox-stack.js';
import { ShopStack } from '../stack.js';

const PATIENCE_MS = 45_000;

/** The stacks that `cdk deploy` deploys, running on this machine. */
export class LocalShop {
  readonly db: Database;

  private constructor(readonly local: LocalDeployment) {
    this.db = connect(local.database().url);
  }

  static async deploy(): Promise<LocalShop> {
    // `npm run synth` validates the templates, which takes seconds.
    process.env.CDK_VALIDATION = 'false';
    const outdir = scratchFolder('demo');
    const { context } = JSON.parse(readFileSync(new URL('../../../cdk.json', import.meta.url), 'utf8'));
    const app = new App({ outdir: outdir.path, context, stackTraces: false, treeMetadata: false });
    const { outbox } = new OutboxStack(app, 'Outbox');
    new ShopStack(app, 'Shop', { outbox });
    return new LocalShop(await deployLocally(app).finally(outdir.remove));
  }

  /** How many deliveries wait in the outbox, for each subscription that has any. */
  async pending(): Promise<Record<string, number>> {
    const { rows } = await this.db.query<{ name: string; pending: number }>(
      `SELECT name, CAST(count(*) AS integer) AS pending
       FROM outbox.deliveries JOIN outbox.subscriptions s ON s.id = subscription_id GROUP BY name`,
    );
    return Object.fromEntries(rows.map(({ name, pending }) => [name, pending]));
  }

  /** Resolves when the outbox and the queues are empty for every subscription but `except`. */
  settle(except?: string): Promise<void> {
    return until(async () => {
      const inOutbox = Object.keys(await this.pending());
      const inQueues = ['inventory', 'shipping', 'email'].filter(
        (name) => this.local.queue(name).messages().length > 0,
      );
      const busy = [...new Set([...inOutbox, ...inQueues])].filter((name) => name !== except);
      if (busy.length > 0) throw new Error(`Events are still waiting for ${busy.join(', ')}.`);
    });
  }

  async stop(): Promise<void> {
    await this.db.close();
    await this.local.stop();
  }
}

/** Repeats a check until it stops throwing, or patience runs out. */
export const until = (check: () => void | Promise<void>) =>
  pRetry(check, { retries: Number.POSITIVE_INFINITY, maxRetryTime: PATIENCE_MS, minTimeout: 40, factor: 1 });
