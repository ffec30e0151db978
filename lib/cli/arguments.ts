import { InvalidArgumentError, Option } from 'commander';
import parseDuration from 'parse-duration';
import { EVENT_LIMITS } from '../event/event.js';

const DECIMAL = /^(\d+|[1-9]\d{0,2}(,\d{3})+)?(\.\d+)?$/;
const UNIT = 'ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|y|years?';
// The library skips what it cannot read, and would take "7 dyas" or "1d 2x" for something shorter.
const DURATION = new RegExp(`^(\\d+(\\.\\d+)? ?(${UNIT}) ?)+$`);
const LONGEST_SECONDS = 100 * 366 * 86_400;
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;

export function positiveNumber(text: string): number {
  const value = DECIMAL.test(text.trim()) ? Number(text.replaceAll(',', '')) : Number.NaN;
  if (!(value > 0 && value <= 1e9)) throw new InvalidArgumentError('Give a number above 0, such as 50 or 2.5.');
  return value;
}

export function wholeNumber(text: string): number {
  if (!/^[\d,]*[1-9][\d,]*$/.test(text.trim())) throw new InvalidArgumentError('Give a whole number above 0.');
  return positiveNumber(text);
}

/** Events a second. `500/day` and the like are converted. */
export function rate(text: string): number {
  const [, amount = text, unit = 's'] = /^(.+)\/\s*([a-z]+)\s*$/i.exec(text) ?? [];
  return positiveNumber(amount) / seconds(`1${unit}`);
}

/** A payload's size. A kilobyte is 1,024 bytes, as on AWS's bills. */
export function bytes(text: string): number {
  const [, amount = '', prefix = ''] = /^([\d,.]+) ?(?:([km])i?)?b?$/.exec(text.trim().toLowerCase()) ?? [];
  const value = amount && Math.ceil(positiveNumber(amount) * 1024 ** ['', 'k', 'm'].indexOf(prefix));
  if (!value || value > EVENT_LIMITS.eventBytes)
    throw new InvalidArgumentError('Give a size up to 900KB, such as 500 or 2KB.');
  return value;
}

/** A duration with its unit, in seconds. */
export function seconds(text: string): number {
  const tidy = text.trim().toLowerCase();
  const value = DURATION.test(tidy) ? parseDuration(tidy, 's') : null;
  if (value === null || value > LONGEST_SECONDS) {
    throw new InvalidArgumentError('Give a duration with its unit, such as 90s, 15m, 2h or 7d.');
  }
  return value;
}

/** An ISO 8601 time, in UTC unless it says otherwise, or a duration that counts back from now. */
export function moment(text: string): Date {
  if (DURATION.test(text.trim().toLowerCase())) return new Date(Date.now() - seconds(text) * 1000);
  const [, day, time = '00:00', zone = 'Z'] = ISO_TIME.exec(text.trim()) ?? [];
  const value = new Date(`${day}T${time}${zone.toUpperCase()}`);
  // Date would turn 30 February into a day in March.
  if (Number.isNaN(value.getTime()) || new Date(`${day}`).toISOString().slice(0, 10) !== day) {
    throw new InvalidArgumentError('Give a time such as 2027-01-02T15:04:05Z, or how long ago, such as 2h.');
  }
  return value;
}

export function nonBlank(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It cannot be empty.');
  return text.trim();
}

/** For an option that may be repeated, or hold a list with commas. */
export const list = (text: string, earlier: readonly string[] = []): string[] => [
  ...earlier,
  ...text.split(',').map(nonBlank),
];

export const limitOption = () => new Option('--limit <count>', 'the most rows to show').argParser(rowLimit).default(50);

function rowLimit(text: string): number {
  const rows = wholeNumber(text);
  if (rows > 10_000) throw new InvalidArgumentError('The most is 10,000.');
  return rows;
}

export const reasonOption = () => new Option('--reason <text>', 'why, for the audit log').argParser(nonBlank);
