import { metrics } from '../../../shared/catalogue.js';
import type { Labels } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { exportedName } from '../../series-labels.js';

const BAD_IN_NAME = /\W|^\d/;
const BAD_IN_VALUE = /[\\"\n]/;

export function labelText(labels: Partial<Labels>): string {
  const pairs: string[] = [];
  for (const key of Object.keys(labels)) {
    const value = labels[key];
    if (value === undefined) continue;
    const name = BAD_IN_NAME.test(key) ? key.replace(/\W|^\d/g, '_') : key;
    pairs.push(
      `${name}="${BAD_IN_VALUE.test(value) ? value.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n') : value}"`,
    );
  }
  return pairs.join(',');
}

export function withLabels(text: string, more?: Partial<Labels>): string {
  const added = more && labelText(more);
  return added ? `${text},${added}` : text;
}

interface Family {
  heading: string;
  labels: (string | Buffer)[];
  values: number[];
}

const CHUNK_BYTES = 512 * 1024;
/** UTF-8 takes at most this many bytes for one UTF-16 code unit. */
const MAX_BYTES_PER_UNIT = 3;
const [BRACE, SPACE, NEWLINE] = [0x7d, 0x20, 0x0a];
const MAX_ENDING_BYTES = '} -0.0000012345678901234567\n'.length;

/**
 * Series in Prometheus's text format, gathered by family. prom-client keeps an object for each series, and takes
 * seconds over a large fleet; this keeps a number and a reference to its labels, and makes the lines as they are sent.
 */
export class Exposition {
  private readonly families = new Map<string, Family>();
  private readonly ofMetrics = new Map<MetricName, Family>();

  add(name: string, help: string, labels: string, value: number, isCounter?: boolean): void {
    append(this.family(name, help, isCounter), labels, value);
  }

  /** Telemetry is most of a scrape, so its families are cached by metric, and its labels come as bytes. */
  addReading(metric: MetricName, labels: Buffer, value: number): void {
    let family = this.ofMetrics.get(metric);
    if (!family) {
      family = this.family(exportedName(metric), metrics[metric].title);
      this.ofMetrics.set(metric, family);
    }
    append(family, labels, value);
  }

  /** The next chunk overwrites the last. A large fleet's would otherwise set off a full garbage collection in each scrape. */
  *chunks(): Generator<Buffer> {
    let [chunk, end] = [Buffer.allocUnsafe(CHUNK_BYTES), 0];
    for (const [name, { heading, labels, values }] of this.families) {
      const [first, later] = [Buffer.from(`${heading}${name}{`), Buffer.from(`${name}{`)];
      for (let line = 0; line < labels.length; line++) {
        const [opening, own] = [line === 0 ? first : later, labels[line] as string | Buffer];
        const room = opening.length + own.length * MAX_BYTES_PER_UNIT + MAX_ENDING_BYTES;
        if (end + room > chunk.length) {
          if (end > 0) yield chunk.subarray(0, end);
          [chunk, end] = [room > chunk.length ? Buffer.allocUnsafe(room) : chunk, 0];
        }
        end = put(chunk, put(chunk, end, opening), own);
        end = putEnding(chunk, end, values[line] as number);
      }
    }
    if (end > 0) yield chunk.subarray(0, end);
  }

  private family(name: string, help: string, isCounter?: boolean): Family {
    const known = this.families.get(name);
    if (known) return known;
    const type = (isCounter ?? name.endsWith('_total')) ? 'counter' : 'gauge';
    const family = { heading: `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`, labels: [], values: [] };
    this.families.set(name, family);
    return family;
  }
}

function append(family: Family, labels: string | Buffer, value: number): void {
  family.labels.push(labels);
  family.values.push(value);
}

/** Gives where it ends. */
function put(chunk: Buffer, start: number, piece: string | Buffer): number {
  if (typeof piece === 'string') return start + chunk.write(piece, start);
  chunk.set(piece, start);
  return start + piece.length;
}

function putEnding(chunk: Buffer, start: number, value: number): number {
  const text = String(value);
  let end = start;
  chunk[end++] = BRACE;
  chunk[end++] = SPACE;
  for (let at = 0; at < text.length; at++) chunk[end++] = text.charCodeAt(at);
  chunk[end++] = NEWLINE;
  return end;
}
