import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { App, Duration } from 'aws-cdk-lib';
import { Code, type FunctionProps, Function as Lambda, Runtime } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { buildSync } from 'esbuild';
import { afterAll, vi } from 'vitest';
import { deployLocally, type LocalDeployment, type LocalOptions } from '../../lib/local/index.js';
import { scratchFolder } from '../../lib/local/janitor.js';

const home = scratchFolder('apps');
const deployments: LocalDeployment[] = [];
afterAll(() => Promise.all(deployments.map((local) => local.stop())).then(home.remove));

/** An app that synthesises quickly, into a folder that ends with the test file. */
export const newApp = () =>
  new App({
    outdir: mkdtempSync(join(home.path, 'app-')),
    stackTraces: false,
    treeMetadata: false,
    context: { 'aws:cdk:disable-asset-staging': true },
  });

/** A function whose module is this TypeScript, which may import 'aurora-outbox' and the AWS SDK. */
export function functionOf(scope: Construct, id: string, source: string, props: Partial<FunctionProps> = {}): Lambda {
  const folder = mkdtempSync(join(home.path, 'code-'));
  buildSync({
    stdin: { contents: source, loader: 'ts', resolveDir: process.cwd() },
    alias: { 'aurora-outbox': './lib/index.ts' },
    outfile: join(folder, 'index.mjs'),
    bundle: true,
    platform: 'node',
    format: 'esm',
    mainFields: ['module', 'main'],
    external: ['pg-native', '@aws-sdk/*'],
    banner: {
      js: `import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);`,
    },
  });
  return new Lambda(scope, id, {
    runtime: Runtime.NODEJS_24_X,
    handler: 'index.handler',
    timeout: Duration.seconds(30),
    code: Code.fromAsset(folder),
    ...props,
  });
}

/**
 * Deploys until the test file ends, with the schedules paused unless told otherwise. SDK clients and the `outbox`
 * command in this process then reach this deployment.
 */
export async function deployApp(app: App, options: LocalOptions = {}): Promise<LocalDeployment> {
  const local = await deployLocally(app, { schedules: 'paused', ...options });
  deployments.push(local);
  Object.assign(process.env, local.environment);
  return local;
}

/** Repeats a check until it passes. */
export const eventually = <Result>(check: () => Result | Promise<Result>) =>
  vi.waitFor(check, { timeout: 50_000, interval: 50 });
