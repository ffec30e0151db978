import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** Writes the client that schema.prisma describes. */
export async function generatePrismaClient(): Promise<void> {
  const schema = 'test/producer/prisma/schema.prisma';
  // Generating never runs the schema engine, so naming any program saves its download.
  const env = { ...process.env, CHECKPOINT_DISABLE: '1', PRISMA_SCHEMA_ENGINE_BINARY: process.execPath };
  const args = ['node_modules/prisma/build/index.js', 'generate', '--no-hints', '--schema', schema];
  await promisify(execFile)(process.execPath, args, { env });
}
