import { fileURLToPath } from 'node:url';
import type { Outbox } from 'aurora-outbox/cdk';
import { Duration, RemovalPolicy, Validations } from 'aws-cdk-lib';
import { Architecture, Runtime } from 'aws-cdk-lib/aws-lambda';
import { LogLevel, NodejsFunction, OutputFormat } from 'aws-cdk-lib/aws-lambda-nodejs';
import { LogGroup, RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';

/** The function in `handlers/NAME.ts`. It has no URL and no API: only a queue or an IAM principal can start it. */
export class ShopFunction extends NodejsFunction {
  constructor(scope: Construct, id: string, name: string, outbox: Outbox) {
    super(scope, id, {
      entry: fileURLToPath(new URL(`handlers/${name}.ts`, import.meta.url)),
      runtime: Runtime.NODEJS_24_X,
      architecture: Architecture.ARM_64,
      memorySize: 512,
      timeout: Duration.seconds(30),
      logGroup: new LogGroup(scope, `${id}Logs`, {
        retention: RetentionDays.ONE_WEEK,
        removalPolicy: RemovalPolicy.DESTROY,
      }),
      bundling: {
        ...outbox.bundling,
        format: OutputFormat.ESM,
        logLevel: LogLevel.WARNING,
        // pg is CommonJS, and requires Node's own modules.
        banner: `import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);`,
      },
    });
    Validations.of(this).acknowledge(
      { id: 'AwsSolutions-IAM4', reason: "Lambda's basic execution policy allows only writing logs." },
      { id: 'AwsSolutions-L1', reason: 'The runtime is pinned to the one that the outbox itself uses.' },
    );
  }
}
