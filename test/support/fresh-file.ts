import { afterAll, vi } from 'vitest';

// A worker runs many test files, so that it loads CDK and the SDK once. Each file still gets this project's own modules
// afresh, and the environment that the worker began with.
const ORIGINAL = Symbol.for('aurora-outbox.environment');
globalThis[ORIGINAL] ??= { ...process.env };
for (const name of Object.keys(process.env)) if (!(name in globalThis[ORIGINAL])) delete process.env[name];
Object.assign(process.env, globalThis[ORIGINAL]);
vi.resetModules();

// Hooks end in reverse order, so this follows those that close the file's connections.
const { dropDatabases } = await import('./postgres.js');
afterAll(dropDatabases);

// The product loads drivers and stores lazily. One that is still loading when its file ends would fail the run.
afterAll(() => vi.dynamicImportSettled());
