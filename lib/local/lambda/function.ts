import { describeError } from '../../errors.js';
import { localArn } from '../aws/account.js';
import type { LocalAws } from '../aws/local-aws.js';
import { AwsError } from '../aws/service.js';
import type { Properties } from '../cloudformation/template.js';
import type { CloudWatch } from '../cloudwatch/cloudwatch.js';
import type { Iam } from '../iam/iam.js';
import type { Network } from '../iam/network.js';
import type { Batches } from './batches.js';
import { type FunctionVersion, runtimeEnvironment } from './environment.js';
import { nextTrace } from './lineage.js';
import { type Outcome, Sandbox } from './sandbox.js';

const LOG_LINES_KEPT = 10_000;
const RETRY_DELAYS_MS = [60_000, 120_000];

/** What a function needs from the account around it. */
export interface FunctionHost {
  readonly aws: LocalAws;
  readonly iam: Iam;
  readonly network: Network;
  readonly cloudWatch: CloudWatch;
  readonly batches: Batches;
  readonly certificateFile: string;
  readonly responses: { readonly port: number };
  readonly clockOffsetMs: number;
  unreachablePorts(vpcConfig: Properties | undefined): Record<number, string>;
  log(path: string, line: string): void;
  report(problem: string): void;
}

export interface InvokeOptions {
  /** Stands in for the function's timeout, for example to make a relay leave early. */
  readonly timeoutSeconds?: number;
  readonly traceHeader?: string;
}

export class LambdaFunction {
  readonly arn: string;
  readonly logs: string[] = [];
  retries = RETRY_DELAYS_MS.length;
  /** Whether its event source mappings are held. */
  paused = false;
  private removed = false;
  private readonly sandboxes = new Map<Sandbox, Properties>();

  constructor(
    readonly name: string,
    readonly path: string,
    /** Replace it to update the function. Invocations under way finish on the old one, as on Lambda. */
    public version: FunctionVersion,
    private readonly host: FunctionHost,
  ) {
    this.arn = localArn('lambda', `function:${name}`);
  }

  get role(): string {
    return this.version.properties.Role;
  }

  get timeoutSeconds(): number {
    return this.version.properties.Timeout ?? 3;
  }

  get running(): number {
    return [...this.sandboxes.keys()].filter(({ busy }) => busy).length;
  }

  /** Throws what Lambda's API would throw. What the function throws is in the outcome. */
  async invoke(
    event: unknown,
    { timeoutSeconds = this.timeoutSeconds, traceHeader }: InvokeOptions = {},
  ): Promise<Outcome> {
    const { host } = this;
    const { properties } = this.version;
    const startedAt = host.aws.clock.now();
    const count = (values: Record<string, number>) =>
      host.cloudWatch.putAll('AWS/Lambda', { FunctionName: this.name }, startedAt, values);
    const trace = nextTrace(this.name, traceHeader);
    if (this.removed) throw new AwsError('ResourceNotFoundException', `Function not found: ${this.arn}`, 404);
    if (trace.isLoop && properties.RecursiveLoop !== 'Allow') {
      count({ RecursiveInvocationsDropped: 1 });
      host.report(`${this.path} was stopped by Lambda's loop detection.`);
      throw new AwsError(
        'RecursiveInvocationException',
        'Lambda has detected your function being invoked in a recursive loop.',
      );
    }
    if (this.running >= (properties.ReservedConcurrentExecutions ?? Infinity)) {
      count({ Throttles: 1 });
      throw new AwsError('TooManyRequestsException', 'Rate Exceeded.', 429);
    }
    const since = performance.now();
    const concurrent = this.running + 1;
    const outcome = await this.idleSandbox().invoke({
      event,
      context: {
        awsRequestId: crypto.randomUUID(),
        functionName: this.name,
        functionVersion: '$LATEST',
        invokedFunctionArn: this.arn,
        memoryLimitInMB: String(properties.MemorySize ?? 128),
        logGroupName: this.logGroup,
        logStreamName: 'local',
      },
      traceHeader: trace.header,
      timeoutMs: timeoutSeconds * 1000,
      clockOffsetMs: host.clockOffsetMs,
      unreachablePorts: host.unreachablePorts(properties.VpcConfig),
    });
    if (outcome.error && !this.removed) this.log(`Invoke Error ${JSON.stringify(outcome.error)}`);
    count({
      Invocations: 1,
      Errors: outcome.error ? 1 : 0,
      Throttles: 0,
      Duration: performance.now() - since,
      ConcurrentExecutions: concurrent,
    });
    return outcome;
  }

  /** Resolves after the first attempt. Retries follow on the runner's clock. */
  async invokeAsync(event: unknown, options?: InvokeOptions, attempt = 0): Promise<Outcome> {
    const outcome = await this.invoke(event, options).catch(
      ({ name, message }: Error): Outcome => ({ error: { errorType: name, errorMessage: message } }),
    );
    const retry = (ms: number, next: number) =>
      this.host.aws.clock.after(ms, () => this.invokeAsync(event, options, next));
    if (!outcome.error || this.removed || outcome.error.errorType === 'RecursiveInvocationException') return outcome;
    if (outcome.error.errorType === 'TooManyRequestsException') retry(1000, attempt);
    else if (attempt < this.retries) retry(RETRY_DELAYS_MS[attempt] as number, attempt + 1);
    return outcome;
  }

  followClock(): void {
    for (const sandbox of this.sandboxes.keys()) sandbox.send({ clockOffsetMs: this.host.clockOffsetMs });
  }

  /** Returns how many invocations it cut short. */
  async kill(): Promise<number> {
    const { running } = this;
    await Promise.all([...this.sandboxes.keys()].map((sandbox) => sandbox.kill()));
    return running;
  }

  async remove(): Promise<void> {
    this.removed = true;
    await this.kill();
  }

  private get logGroup(): string {
    return this.version.properties.LoggingConfig?.LogGroup ?? `/aws/lambda/${this.name}`;
  }

  private idleSandbox(): Sandbox {
    const { host, version } = this;
    for (const [sandbox, itsVersion] of this.sandboxes) {
      if (sandbox.busy || !sandbox.alive) continue;
      if (itsVersion === version) return sandbox;
      void sandbox.kill();
    }
    const { VpcConfig } = version.properties;
    const sandbox = new Sandbox({
      directory: version.directory,
      responsePort: host.responses.port,
      log: (line) => this.log(line),
      environment: {
        ...runtimeEnvironment(this.name, this.logGroup, version),
        ...host.aws.environment,
        AWS_ACCESS_KEY_ID: host.iam.openSession({
          role: this.role,
          obstacleTo: (service) => host.network.obstacleToService(VpcConfig, service),
        }),
        NODE_EXTRA_CA_CERTS: host.certificateFile,
      },
    });
    this.sandboxes.set(sandbox, version);
    void sandbox.exited.then(() => this.sandboxes.delete(sandbox));
    return sandbox;
  }

  private log(line: string): void {
    const { host } = this;
    if (this.logs.push(line) > 2 * LOG_LINES_KEPT) this.logs.splice(0, LOG_LINES_KEPT);
    host.log(this.path, line);
    if (!line.includes('CloudWatchMetrics')) return;
    const resource = localArn('logs', `log-group:${this.logGroup}:log-stream:local`);
    try {
      const refusal = host.iam.refusal(this.role, { action: 'logs:PutLogEvents', resource });
      if (refusal) throw new Error(refusal);
      host.cloudWatch.readLogLine(line);
    } catch (error) {
      host.report(`CloudWatch would drop metrics from ${this.path}: ${describeError(error)}`);
    }
  }
}
