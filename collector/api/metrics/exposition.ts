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
  labels: string[];
  values: number[];
}

/** V8 maps fresh memory for each string over 128 KiB, which takes longer than writing it. */
const LINES_PER_CHUNK = 400;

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

  /** Telemetry is most of a scrape, so its families are cached by metric. */
  addReading(metric: MetricName, labels: string, value: number): void {
    let family = this.ofMetrics.get(metric);
    if (!family) {
      family = this.family(exportedName(metric), metrics[metric].title);
      this.ofMetrics.set(metric, family);
    }
    append(family, labels, value);
  }

  *chunks(): Generator<string> {
    for (const [name, { heading, labels, values }] of this.families) {
      const opening = `${name}{`;
      let text = heading;
      for (let line = 0; line < labels.length; line++) {
        text += `${opening}${labels[line]}} ${values[line]}\n`;
        if ((line + 1) % LINES_PER_CHUNK !== 0 && line + 1 < labels.length) continue;
        yield text;
        text = '';
      }
    }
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

function append(family: Family, labels: string, value: number): void {
  family.labels.push(labels);
  family.values.push(value);
}
