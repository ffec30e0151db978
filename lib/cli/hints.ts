import type { TargetOptions } from './target.js';

/**
 * Adds this run's target to each `outbox ...` command that a text suggests. Pasted without it, the command would fail, or
 * act on whatever DATABASE_URL names. A command ends at punctuation, and what stands in double quotes is a user's text.
 */
export function aimHints(text: string, commands: readonly string[], options: TargetOptions): string {
  const target = targetWords(options);
  if (!target) return text;
  const quotedOrHint = new RegExp(String.raw`"(?:[^"\\]|\\.)*"|\boutbox (?:${commands.join('|')})\b(?: [\w-]+)*`, 'g');
  return text.replace(quotedOrHint, (found) => (found.startsWith('"') ? found : `${found} ${target}`));
}

function targetWords({ stack, databaseUrl, region, profile }: TargetOptions): string {
  // The URL itself may hold a password.
  const url = databaseUrl && databaseUrl !== process.env.DATABASE_URL ? 'URL' : undefined;
  return Object.entries({ stack, 'database-url': url, region, profile })
    .flatMap(([option, value]) => (value ? `--${option} ${value.trim()}` : []))
    .join(' ');
}
