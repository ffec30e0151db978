import { defineConfig } from 'vitest/config';
import usual from '../../vitest.config.js';

// These play the whole demo, and start and kill whole runners. Run them with `npm run check:runner`.
export default defineConfig({ ...usual, test: { ...usual.test, include: ['test/local/*.check.ts'], globalSetup: [] } });
