import Table from 'cli-table3';
import type { Terminal } from './terminal.js';
import { number, printable, withoutPasswords } from './text.js';

type Cell = string | number | null | undefined;

const CLEAR_LINE = '\r\x1b[K';
const CLEAR_SCREEN = '\x1b[H\x1b[2J';
const BORDERS = ['top', 'bottom'].flatMap((edge) => [edge, `${edge}-mid`, `${edge}-left`, `${edge}-right`]);
const NO_BORDERS = Object.fromEntries(
  [...BORDERS, 'left', 'left-mid', 'mid', 'mid-mid', 'right', 'right-mid'].map((name) => [name, '']),
);

/** Lines of aligned columns. With `head` empty it suits a list of names and values. */
export function table(head: readonly string[], rows: readonly (readonly Cell[])[]): string[] {
  const lines = [...(head.length > 0 ? [head.map((title) => title.toUpperCase())] : []), ...rows].map((row) =>
    row.map((cell) => (typeof cell === 'number' ? number(cell) : printable(cell ?? '-'))),
  );
  const layout = new Table({
    chars: { ...NO_BORDERS, middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  // The last column needs no padding, and measuring the long errors in it is slow.
  layout.push(...lines.map((cells) => cells.slice(0, -1)));
  const starts = layout.toString().split('\n');
  return lines.map((cells, index) => `${starts[index]}  ${cells.at(-1)}`.trimEnd());
}

/** The only way to the terminal. Results go to stdout and all else to stderr, and no text passes unescaped. */
export class Output {
  private progressAt = performance.now();
  private progressShown = false;

  constructor(
    private readonly terminal: Terminal,
    private readonly wantsJson: () => boolean,
    /** For a line that suggests a command, which then names this run's target. Notes pass through it unasked. */
    readonly hint: (line: string) => string,
  ) {}

  /** A command's answer: `data` as one line of JSON under `--json`, otherwise the lines for people. */
  result(data: object, lines: string | readonly string[]): void {
    this.renderedResult(JSON.stringify(data), lines);
  }

  /** As `result`, for JSON that must not pass through JavaScript's numbers. */
  renderedResult(json: string, lines: string | readonly string[]): void {
    this.endProgress();
    const shown = this.wantsJson() ? [json] : [lines].flat();
    this.terminal.stdout.write(shown.map((line) => `${printable(line)}\n`).join(''));
  }

  note(line: string): void {
    this.quote(this.hint(line));
  }

  /** A note of a user's own text, in which nothing is taken for a command. */
  quote(line: string): void {
    this.endProgress();
    this.terminal.stderr.write(`${printable(withoutPasswords(line))}\n`);
  }

  /** Call it as often as there is news: quick work shows nothing, and a log file gets a line every few seconds. */
  readonly progress = (line: string): void => {
    const { stderr } = this.terminal;
    if (performance.now() - this.progressAt < (stderr.isTTY ? 200 : 3000)) return;
    this.progressAt = performance.now();
    this.progressShown = stderr.isTTY === true;
    stderr.write(stderr.isTTY ? CLEAR_LINE + printable(line) : `${printable(line)}\n`);
  };

  endProgress(): void {
    if (this.progressShown) this.terminal.stderr.write(CLEAR_LINE);
    this.progressShown = false;
  }

  clearScreen(): void {
    if (this.terminal.stdout.isTTY && !this.wantsJson()) this.terminal.stdout.write(CLEAR_SCREEN);
  }
}
