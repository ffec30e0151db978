import { OutboxError } from '../errors.js';
import { LOCAL_ACCOUNT, LOCAL_REGION } from './aws/account.js';
import { type LocalAws, startLocalAws } from './aws/local-aws.js';
import type { Queue } from './aws/sqs/queue.js';
import { Cloud, type Notification } from './cloud.js';
import { type AppSource, readAssembly } from './cloudformation/assembly.js';
import { found } from './cloudformation/intrinsics.js';
import { omit } from './cloudformation/omit.js';
import { Provisioner } from './cloudformation/provisioner.js';
import { relocate } from './cloudformation/relocate.js';
import { cloudFormationService } from './cloudformation/service.js';
import { type ConstructRef, Stacks } from './cloudformation/stacks.js';
import type { Properties } from './cloudformation/template.js';
import type { Alarm } from './cloudwatch/alarm.js';
import { MINUTE_MS, nextMinute } from './cloudwatch/cloudwatch.js';
import type { MetricStore } from './cloudwatch/metric-store.js';
import { cloudWatchService } from './cloudwatch/service.js';
import { lambdaService } from './lambda/service.js';
import { LocalFunction } from './local-function.js';
import type { LocalPostgres } from './postgres.js';
import { resourceTypes } from './resources/registry.js';

export interface LocalOptions {
  /** Paused schedules fire only by hand. @default 'running' */
  readonly schedules?: 'running' | 'paused';
  /** Leaves out these stacks and constructs (`Api`, `Shop/Uploads`) and resource types (`AWS::S3::Bucket`, `AWS::S3`). */
  readonly omit?: readonly string[];
  /** Hears each line that a function prints, with the function's construct path. */
  readonly onLog?: (path: string, line: string) => void;
}

/**
 * Runs a CDK app's templates and bundled handlers on this machine. Call `stop()` when done.
 *
 * @example
 * const local = await deployLocally(app);
 * await local.function('Checkout').invoke({ orderId: 'ord_42' });
 */
export async function deployLocally(app: AppSource, options: LocalOptions = {}): Promise<LocalDeployment> {
  const local = await LocalDeployment.start(options);
  await local.deploy(app).catch(async (error: unknown) => {
    await local.stop();
    throw error;
  });
  return local;
}

export class LocalDeployment {
  private readonly cloud: Cloud;
  private readonly stacks: Stacks;
  private readonly omitted: readonly string[];

  private constructor(
    /** The stand-ins, for looking inside them and injecting faults. Move time with `advanceMinutes`, not their clock. */
    readonly aws: LocalAws,
    { schedules, omit = [], onLog = () => {} }: LocalOptions,
  ) {
    this.omitted = omit;
    this.cloud = new Cloud(aws, () => this.stacks.resources, onLog);
    this.cloud.schedules.paused = schedules === 'paused';
    const provisioner = new Provisioner(resourceTypes(this.cloud), (id) => aws.secrets.get(id).value);
    this.stacks = new Stacks(LOCAL_REGION, LOCAL_ACCOUNT, provisioner);
    aws.register(lambdaService(this.cloud.functions));
    aws.register(cloudFormationService(this.stacks));
    aws.register(cloudWatchService(this.cloud.cloudWatch));
  }

  /** An empty account. */
  static async start(options: LocalOptions = {}): Promise<LocalDeployment> {
    const local = new LocalDeployment(await startLocalAws(), options);
    await local.cloud.responses.listen();
    return local;
  }

  /** Variables that point the `outbox` command, or any SDK client, at this deployment with every permission. */
  get environment(): Record<string, string> {
    return {
      ...this.aws.environment,
      // A profile would come before the keys, and could send the calls to a real account.
      AWS_PROFILE: '',
      AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: 'false',
      NODE_EXTRA_CA_CERTS: this.cloud.certificateFile,
    };
  }

  /** The same for an SDK client in this process: `new SQSClient(local.clientConfig)`. */
  get clientConfig() {
    return this.cloud.clientConfig;
  }

  /** Wiring faults seen while running, which AWS would bury in a log or keep silent about. */
  get problems(): string[] {
    return [...this.cloud.problems];
  }

  /** Creates or updates the app's stacks, and leaves any others. A stack that fails is rolled back. */
  deploy(app: AppSource): Promise<void> {
    return this.cloud.schedules.holdDuring(() => this.stacks.deploy(relocate(omit(readAssembly(app), this.omitted))));
  }

  /** Deletes these stacks, or all, by their deletion policies. */
  destroy(stackNames?: readonly string[]): Promise<void> {
    return this.cloud.schedules.holdDuring(() => this.stacks.destroy(stackNames));
  }

  /** Ends every process and deletes all data. */
  stop(): Promise<void> {
    return this.cloud.stop();
  }

  /** The construct paths of resources that outlived their place in a stack. They can still be looked up. */
  get retained(): string[] {
    return this.stacks.provisioner.retained.map(({ path }) => path);
  }

  output(name: string, stackName?: string): string {
    const { outputs } = stackName ? this.stacks.stack(stackName) : this.stacks;
    const [output, another] = outputs.filter(({ OutputKey }) => OutputKey === name);
    if (another) throw new OutboxError(`More than one stack has the output ${name}. Name the stack too.`);
    return found(
      output,
      `No output is called ${name}. There are: ${outputs.map(({ OutputKey }) => OutputKey).join(', ')}.`,
    ).OutputValue;
  }

  /** What `Ref` and `Fn::GetAtt` give for a resource, and its properties with those filled in. */
  resource(construct?: ConstructRef, type?: string): { ref: string; attributes: Properties; properties: Properties } {
    const { provisioned, request } = this.stacks.find(construct, type);
    return { ref: provisioned.ref, attributes: provisioned.attributes ?? {}, properties: request.properties };
  }

  function(construct: ConstructRef): LocalFunction {
    return new LocalFunction(
      this.cloud.functions.named(this.resource(construct, 'AWS::Lambda::Function').ref),
      this.cloud,
    );
  }

  /** A subscription's name gives its queue of events. Its dead letters are in `NAME/Queues/DeadLetters`. */
  queue(construct: ConstructRef): Queue {
    return this.aws.sqs.queue(this.stacks.find(construct, 'AWS::SQS::Queue', 'Queues/Events').provisioned.ref);
  }

  /** The only cluster, or this one. Its `url` signs in as the master user. */
  database(construct?: ConstructRef): { url: string; server: LocalPostgres } {
    const arn = this.resource(construct, 'AWS::RDS::DBCluster').attributes.DBClusterArn;
    const { server } = found(this.cloud.clusters.get(arn), `${arn} was deleted.`);
    return { url: server.url, server: server.postgres };
  }

  /** Rotates this secret, or every one that has a rotation. */
  async rotateSecrets(construct?: ConstructRef): Promise<void> {
    const { rotations } = this.cloud;
    for (const arn of construct ? [this.resource(construct, 'AWS::SecretsManager::Secret').ref] : rotations.keys()) {
      await found(rotations.get(arn), `The secret ${arn} has no rotation.`)();
    }
  }

  pauseSchedules(): void {
    this.cloud.schedules.paused = true;
  }

  resumeSchedules(): void {
    this.cloud.schedules.paused = false;
    this.cloud.schedules.fireDue();
  }

  /** Skips to the start of a later minute, 1 being the next. Alarms are evaluated at each minute on the way. */
  advanceMinutes(minutes: number): Promise<void> {
    if (!Number.isInteger(minutes) || minutes < 1)
      throw new OutboxError(`Time advances by whole minutes from 1, not ${minutes}.`);
    return this.cloud.advanceTo(nextMinute(this.aws.clock.now()) + (minutes - 1) * MINUTE_MS);
  }

  get metrics(): MetricStore {
    return this.cloud.cloudWatch.store;
  }

  get alarms(): Alarm[] {
    return [...this.cloud.cloudWatch.alarms.values()];
  }

  alarm(construct: ConstructRef): Alarm {
    const { ref } = this.resource(construct, 'AWS::CloudWatch::Alarm');
    return found(this.cloud.cloudWatch.alarms.get(ref), `The alarm ${ref} was deleted.`);
  }

  /** What the alarms have published to their topics. */
  get notifications(): readonly Notification[] {
    return this.cloud.notifications;
  }
}
