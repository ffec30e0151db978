import { Stack, Tokenization } from 'aws-cdk-lib';
import type { IVpc } from 'aws-cdk-lib/aws-ec2';
import type { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { IDatabaseCluster } from 'aws-cdk-lib/aws-rds';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import type { DatabaseTarget } from '../../database/target.js';
import { roleName } from '../../provisioning/role-names.js';
import { type Deployment, uniqueSuffix } from '../deployment.js';
import { allow, allowSecret } from '../permissions.js';
import { refuse } from '../refuse.js';
import { checkCluster } from './check-cluster.js';
import { DatabaseNetwork } from './network.js';
import { newCluster } from './new-cluster.js';
import type { DatabaseProps } from './props.js';

const DATA_API_ACTIONS = [
  'rds-data:ExecuteStatement',
  'rds-data:BatchExecuteStatement',
  'rds-data:BeginTransaction',
  'rds-data:CommitTransaction',
  'rds-data:RollbackTransaction',
];

/** The database that an outbox lives in, new or the user's, and the way to it. */
export class OutboxDatabase extends Construct {
  readonly cluster: IDatabaseCluster;
  readonly adminSecret: ISecret;
  readonly databaseName: string;
  /** Undefined for an imported cluster that was given without it. */
  readonly vpc?: IVpc;
  /** Set with the driver `pg`. */
  readonly network?: DatabaseNetwork;
  /**
   * The role that may read and write the tables in `public`. Producers and consumers inherit it unless they are given
   * other roles. Only the outbox's own cluster has it: an existing one may hold tables that are none of their business.
   */
  readonly tablesRole?: string;
  private readonly ownCluster: boolean;
  /** Also where `cdc` chose `pg`: during the deploy that adds it, functions still run with their old settings. */
  private readonly mayUseDataApi: boolean;
  private wakes?: string;

  constructor(scope: Construct, id: string, deployment: Deployment, wanted: DatabaseProps = {}) {
    super(scope, id);
    this.mayUseDataApi = wanted.driver !== 'pg';
    if (!wanted.cluster && 'adminSecret' in wanted) refuse(this, 'database.adminSecret needs database.cluster.');
    const chosen = deployment.walCapMib ? { ...wanted, driver: 'pg' as const } : wanted;
    const props = chosen.cluster ? chosen : newCluster(this, deployment, chosen);
    checkCluster(this, props);
    this.ownCluster = !wanted.cluster;
    if (this.ownCluster) this.tablesRole = roleName('tables', uniqueSuffix(this));
    this.cluster = props.cluster;
    this.databaseName = props.databaseName;
    this.adminSecret =
      props.adminSecret ??
      (props.cluster as { secret?: ISecret }).secret ??
      refuse(this, "The cluster shows no secret. Set database.adminSecret to its master user's.");
    if (!this.adminSecret.secretFullArn) {
      refuse(this, 'database.adminSecret has only part of its ARN. Import it with Secret.fromSecretCompleteArn().');
    }
    this.checkUnshared();
    this.vpc = props.vpc ?? (props.cluster as { vpc?: IVpc }).vpc;
    if (props.driver === 'pg') {
      this.checkEndpoint();
      this.network = new DatabaseNetwork(this, 'Network', { ...props, vpc: this.vpc });
    }
  }

  /** Whoever signs in from here on starts this relay after a commit. The outbox's own functions have signed in before. */
  wakeAfterCommits(relay: IFunction): void {
    this.wakes = relay.functionArn;
  }

  /** How a function signs in with a secret. */
  target(secret: ISecret): DatabaseTarget {
    if (!this.network) return this.dataApiTarget(secret);
    const { hostname, port } = this.cluster.clusterEndpoint;
    return {
      driver: 'pg',
      host: hostname,
      port: Tokenization.stringifyNumber(port),
      database: this.databaseName,
      secretArn: secret.secretArn,
      wakes: this.wakes,
    };
  }

  targetJson(secret: ISecret): string {
    return Stack.of(this).toJsonString(this.target(secret));
  }

  /** How the CLI signs in. The outbox's own cluster always has the Data API, and nobody can reach its VPC. */
  operatorTarget(secret: ISecret): DatabaseTarget {
    return this.ownCluster ? this.dataApiTarget(secret) : this.target(secret);
  }

  /** What signing in with a secret takes. `grantDataApiAccess` would also hand out the admin secret. */
  permissions(secret: ISecret): PolicyStatement[] {
    return [
      ...allowSecret(secret),
      ...(this.mayUseDataApi ? [allow(DATA_API_ACTIONS, this.cluster.clusterArn)] : []),
      ...(this.wakes ? [allow(['lambda:InvokeFunction'], this.wakes)] : []),
    ];
  }

  private dataApiTarget({ secretArn }: ISecret): DatabaseTarget {
    const { cluster, databaseName, wakes } = this;
    return { driver: 'data-api', clusterArn: cluster.clusterArn, secretArn, database: databaseName, wakes };
  }

  // A deployment cannot tell a second outbox in its own stack from a renamed one.
  private checkUnshared(): void {
    const twin = this.node.root.node
      .findAll()
      .find(
        (other) =>
          other !== this &&
          other instanceof OutboxDatabase &&
          other.databaseName === this.databaseName &&
          (other.cluster === this.cluster ||
            (Stack.of(other) === Stack.of(this) && other.cluster.clusterIdentifier === this.cluster.clusterIdentifier)),
      );
    if (twin) refuse(this, `${twin.node.path} uses the same database. Give each outbox its own databaseName.`);
  }

  private checkEndpoint(): void {
    try {
      this.cluster.clusterEndpoint;
    } catch {
      refuse(this, "The driver 'pg' needs the cluster's address. Import it with clusterEndpointAddress and port.");
    }
  }
}
