import { createHash } from 'node:crypto';
import { deflateRawSync } from 'node:zlib';
import { isMetricName, metrics } from '../catalogue.js';
import { groupBy } from '../collections.js';
import { AirworthyError } from '../errors.js';
import { limits } from '../limits.js';
import type { Labels } from '../model/measurement.js';
import type { MetricName } from '../model/metrics.js';
import type { Series } from '../model/sample.js';
import { type Subject, subjectKinds } from '../model/subject.js';
import { inflateBounded } from './inflate.js';

type Column = [metric: string, subject: number, resolution: number, labels?: Labels];

/** All of a dictionary but its subjects. Like nodes share one, so that a large fleet holds no object for a series. */
interface Shape {
  /** Those that this release's catalogue knows. */
  columns: { metric: MetricName; place: number; labels?: Labels }[];
  resolutions: Float64Array;
  columnsByMetric: ReadonlyMap<string, number[]>;
}

/** Says what each column of a block is. It holds the resolutions, so a change to the catalogue spoils no old block. */
export class Dictionary {
  constructor(
    /** Sixteen hexadecimal digits of the SHA-256 of its bytes. */
    readonly hash: string,
    private readonly subjects: readonly (Subject | undefined)[],
    private readonly shape: Shape,
  ) {}

  /** For each column of a block; zero for one that `series` leaves out. */
  get resolutions(): Float64Array {
    return this.shape.resolutions;
  }

  get seriesCount(): number {
    return this.shape.columns.length;
  }

  /** Those that this release's catalogue knows. Made anew each time. */
  get series(): Series[] {
    return this.shape.columns.map(({ metric, place, labels }) => {
      const subject = this.subjects[place] as Subject;
      return labels ? { metric, subject, labels } : { metric, subject };
    });
  }

  metricOf(column: number): MetricName {
    return this.shape.columns[column]?.metric as MetricName;
  }

  columnsOf(metric: string): readonly number[] {
    return this.shape.columnsByMetric.get(metric) ?? [];
  }

  subjectOf(column: number): Subject {
    return this.subjects[this.shape.columns[column]?.place ?? -1] as Subject;
  }
}

const VERSION = 1;
const MAX_DICTIONARY_BYTES = 2 * 2 ** 20;
const SHAPES_KEPT = 32;
const knownShapes = new Map<string, Shape>();

export function hashOfDictionary(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('hex').slice(0, 16);
}

function checkSeriesCount(count: number): void {
  if (count <= limits.seriesPerNode) return;
  throw new AirworthyError('too-large', `a node has ${count} series; the limit is ${limits.seriesPerNode}`);
}

export function encodeDictionary(series: readonly Series[]): Buffer {
  checkSeriesCount(series.length);
  const subjects = new Map<string, number>();
  const columns = series.map(({ metric, subject, labels }): Column => {
    const key = JSON.stringify(subject);
    const place = subjects.get(key) ?? subjects.size;
    subjects.set(key, place);
    const resolution = metrics[metric].resolution ?? 1;
    return labels ? [metric, place, resolution, labels] : [metric, place, resolution];
  });
  const text = `{"subjects":[${[...subjects.keys()].join()}],"columns":${JSON.stringify(columns)}}`;
  return Buffer.concat([Buffer.of(VERSION), deflateRawSync(text)]);
}

function malformed(): never {
  throw new AirworthyError('corrupt', 'a series dictionary is malformed');
}

/** Undefined for a kind of subject that only a newer release knows. */
function readSubject(sent: Partial<Subject> | null): Subject | undefined {
  const { id, label, slot } = sent ?? {};
  const kind = subjectKinds.find((known) => known === sent?.kind);
  if (typeof sent?.kind !== 'string' || typeof id !== 'string' || typeof label !== 'string') malformed();
  if (!kind) return undefined;
  return typeof slot === 'string' ? { kind, id, label, slot } : { kind, id, label };
}

function isLabels(labels: unknown): boolean {
  if (typeof labels !== 'object' || labels === null) return false;
  return Object.values(labels).every((value) => typeof value === 'string');
}

export function decodeDictionary(bytes: Uint8Array): Dictionary {
  if (bytes[0] !== VERSION)
    throw new AirworthyError('unsupported-version', `a series dictionary has the unknown version ${bytes[0]}`);
  const text = inflateBounded(bytes.subarray(1), MAX_DICTIONARY_BYTES, 'a series dictionary').toString();
  let sent: { subjects?: Subject[]; columns?: Column[] } | null;
  try {
    sent = JSON.parse(text);
  } catch {
    malformed();
  }
  if (!Array.isArray(sent?.subjects) || !Array.isArray(sent.columns)) malformed();
  checkSeriesCount(sent.columns.length);
  const subjects = sent.subjects.map(readSubject);
  for (const column of sent.columns) {
    const [name, place, resolution, labels] = Array.isArray(column) ? column : malformed();
    if (typeof name !== 'string' || !Number.isInteger(place) || !(place in subjects)) malformed();
    if (!Number.isFinite(resolution) || resolution <= 0 || (labels !== undefined && !isLabels(labels))) malformed();
    // With no metric, the column is skipped like one of an unknown metric.
    if (!subjects[place]) column[0] = '';
  }
  return new Dictionary(hashOfDictionary(bytes), subjects, shapeOf(sent.columns));
}

function shapeOf(sent: Column[]): Shape {
  const key = createHash('sha256')
    .update(JSON.stringify(sent.map((column) => column.slice(0, 4))))
    .digest('hex');
  const known = knownShapes.get(key);
  if (known) return known;
  const columns = sent.flatMap(([metric, place, , labels]) =>
    isMetricName(metric) ? [{ metric, place, labels }] : [],
  );
  const shape = {
    columns,
    columnsByMetric: groupBy([...columns.keys()], (column) => columns[column]?.metric ?? ''),
    resolutions: Float64Array.from(sent, ([metric, , resolution]) => (isMetricName(metric) ? resolution : 0)),
  };
  if (knownShapes.size >= SHAPES_KEPT) knownShapes.clear();
  knownShapes.set(key, shape);
  return shape;
}
