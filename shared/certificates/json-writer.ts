/** UTF-8 takes at most this many bytes for one UTF-16 code unit. */
const MAX_BYTES_PER_UNIT = 3;

/**
 * Writes JSON as UTF-8, spelled as `JSON.stringify` spells it. Most of a certificate is the same few subjects,
 * conditions and hashes again and again, so a value that has been written once is copied from where it stands.
 */
export class JsonWriter {
  private buffer = Buffer.alloc(0);
  private length = 0;
  private readonly written = new Map<unknown, { start: number; end: number }>();

  /** What was written since the last call. The next write overwrites it. */
  take(): Buffer {
    const bytes = this.buffer.subarray(0, this.length);
    this.length = 0;
    this.written.clear();
    return bytes;
  }

  /** Text that is JSON already, or a piece of it. */
  text(text: string): this {
    this.reserve(text.length * MAX_BYTES_PER_UNIT);
    this.length += this.buffer.write(text, this.length);
    return this;
  }

  /** A list of values that are likely to come again. */
  values(values: readonly unknown[]): this {
    return this.list(values, (value) => this.value(value));
  }

  /** A list of objects whose members are likely to come again. Their keys must need no escapes. */
  rows(rows: readonly object[]): this {
    return this.list(rows, (row) => {
      let isFirst = true;
      this.ascii('{');
      for (const key in row) {
        const value = (row as Record<string, unknown>)[key];
        if (value === undefined) continue;
        this.ascii(isFirst ? '"' : ',"')
          .ascii(key)
          .ascii('":')
          .value(value);
        isFirst = false;
      }
      this.ascii('}');
    });
  }

  list<Item>(items: readonly Item[], write: (item: Item) => void): this {
    this.ascii('[');
    for (let place = 0; place < items.length; place++) {
      if (place > 0) this.ascii(',');
      write(items[place] as Item);
    }
    return this.ascii(']');
  }

  private value(value: unknown): this {
    if (Number.isFinite(value)) return this.ascii(String(value));
    const known = this.written.get(value);
    const start = this.length;
    if (known) {
      this.reserve(known.end - known.start);
      this.buffer.copyWithin(start, known.start, known.end);
      this.length += known.end - known.start;
    } else this.written.set(value, { start, end: this.text(JSON.stringify(value)).length });
    return this;
  }

  /** For a few characters, this saves the native call that `text` makes. */
  private ascii(text: string): this {
    this.reserve(text.length);
    const { buffer, length } = this;
    for (let at = 0; at < text.length; at++) buffer[length + at] = text.charCodeAt(at);
    this.length += text.length;
    return this;
  }

  private reserve(bytes: number): void {
    if (this.length + bytes <= this.buffer.length) return;
    this.buffer = Buffer.concat([this.buffer], 2 * (this.length + bytes));
  }
}
