import type { DatabaseTarget } from '../database/target.js';
import { OutboxError } from '../errors.js';
import { DEPLOYMENT_OUTPUT_DESCRIPTION, type DeploymentOutput } from '../operations/deployment-output.js';
import { answerWithin } from '../waiting.js';

export interface TargetOptions {
  readonly stack?: string;
  readonly databaseUrl?: string;
  readonly region?: string;
  readonly profile?: string;
}

export interface Target {
  readonly database: DatabaseTarget;
  /** Present when the target was found by `--stack`. */
  readonly deployment?: DeploymentOutput;
}

export async function findTarget({ stack, databaseUrl }: TargetOptions): Promise<Target> {
  if (stack !== undefined) {
    const deployment = await findDeployment(stack.trim());
    return { database: deployment.database, deployment };
  }
  // An empty --database-url is an unset shell variable, and must not fall back to some other database.
  const url = (databaseUrl ?? process.env.DATABASE_URL)?.trim();
  if (!url)
    throw new OutboxError('No database is named. Give --stack NAME or --database-url URL, or set DATABASE_URL.');
  if (!/^postgres(ql)?:\/\//i.test(url) || !URL.canParse(url.replace('@/', '@localhost/'))) {
    throw new OutboxError(
      'The database URL cannot be read. Write it as postgres://USER@HOST:5432/DATABASE, and percent-encode any # / ? in a password.',
    );
  }
  return { database: { driver: 'pg', url } };
}

async function findDeployment(wanted: string): Promise<DeploymentOutput> {
  // A stack's name has no slash, but its ARN does.
  const [stack, name] = wanted.startsWith('arn:') ? [wanted] : wanted.split('/');
  if (!stack) throw new OutboxError('--stack is empty. Give the name of the stack that holds the Outbox construct.');
  const sdk = await import('@aws-sdk/client-cloudformation');
  const client = new sdk.CloudFormationClient({
    requestHandler: answerWithin(15_000),
  });
  try {
    const { Stacks } = await client.send(new sdk.DescribeStacksCommand({ StackName: stack }));
    const all = (Stacks?.[0]?.Outputs ?? []).flatMap(({ Description, OutputValue }) =>
      Description === DEPLOYMENT_OUTPUT_DESCRIPTION && OutputValue ? [JSON.parse(OutputValue) as DeploymentOutput] : [],
    );
    if (all.length === 0) {
      throw new OutboxError(
        `Stack ${stack} has no outbox. Name the stack that holds the Outbox construct, once it is deployed.`,
      );
    }
    const [found, another] = all.filter(({ deployment }) => !name || deployment === name);
    if (found && !another) return found;
    const choices = all.map(({ deployment }) => `--stack ${Stacks?.[0]?.StackName}/${deployment}`).join(', ');
    throw new OutboxError(
      `Stack ${stack} holds ${found ? 'several outboxes' : 'no such outbox'}. Choose from: ${choices}`,
    );
  } catch (error) {
    if (!(error instanceof Error && error.name === 'ValidationError')) throw error;
    throw new OutboxError(
      `There is no stack ${JSON.stringify(stack)} in ${await client.config.region()}. Check its name (cdk list), AWS_REGION and AWS_PROFILE.`,
    );
  } finally {
    client.destroy();
  }
}
