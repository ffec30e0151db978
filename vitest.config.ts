import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { offlineAwsEnvironment } from './lib/local/offline-environment.js';

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: {
      'aurora-outbox/cdk': source('lib/cdk.ts'),
      'aurora-outbox/local': source('lib/local/index.ts'),
      'aurora-outbox': source('lib/index.ts'),
    },
  },
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    isolate: false,
    setupFiles: 'test/support/fresh-file.ts',
    // Loading CDK's template validator takes seconds, so only the test of layouts turns it on.
    env: { ...offlineAwsEnvironment, POWERTOOLS_LOG_LEVEL: 'SILENT', CDK_VALIDATION: 'false' },
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // Most tests wait on PostgreSQL or a timer, so more workers than cores still pays.
    maxWorkers: 3,
    // Fewer collections of short-lived garbage.
    execArgv: ['--max-semi-space-size=64'],
  },
});
