import type { Measurement } from '../../shared/model/measurement.js';
import type { CheckResult } from '../../shared/model/result.js';
import type { Subject } from '../../shared/model/subject.js';

type Flat = Record<string, unknown>;

function isSame(left: object, right: object): boolean {
  for (const key in left) if ((left as Flat)[key] !== (right as Flat)[key]) return false;
  for (const key in right) if (!(key in left)) return false;
  return true;
}

/** A wave holds all its results in memory, and they arrive with a copy of subject and conditions for each value. */
export class ResultPool {
  private readonly subjects = new Map<string, Subject>();
  private readonly texts = new Map<string, string>();
  private readonly objects = new Map<string, object>();

  /** Gives an equal result whose subjects, conditions and texts are the pool's single copies. */
  share(result: CheckResult): CheckResult {
    let last: Measurement | undefined;
    const measurements = result.measurements.map((measurement) => {
      const { metric, subject, conditions, labels, note } = measurement;
      const shared = { ...measurement };
      shared.metric = this.text(metric);
      shared.subject = this.subject(subject);
      shared.conditions = this.object(conditions, last?.conditions);
      if (labels) shared.labels = this.object(labels, last?.labels);
      if (note) shared.note = this.text(note);
      last = shared;
      return shared;
    });
    const facts = result.facts.map((fact) => ({ ...fact, subject: this.subject(fact.subject) }));
    let lastValues: Record<string, string> | undefined;
    const digests = result.digests?.map(({ subject, cohort, values, unsteady }) => {
      lastValues = this.object(values, lastValues);
      return { subject: this.subject(subject), cohort: this.text(cohort), values: lastValues, unsteady };
    });
    const outputs = result.outputs.map((output) => ({ ...output, name: this.text(output.name) }));
    const subjects = result.subjects.map((subject) => this.subject(subject));
    const notes = result.notes.map((note) => this.text(note));
    const [waveId, entry, check] = [this.text(result.waveId), this.text(result.entry), this.text(result.check)];
    return {
      ...result,
      waveId,
      entry,
      check,
      measurements,
      facts,
      subjects,
      notes,
      outputs,
      ...(digests && { digests }),
    };
  }

  private subject(subject: Subject): Subject {
    const known = this.subjects.get(subject.id);
    if (known && isSame(known, subject)) return known;
    const shared = { ...subject, kind: this.text(subject.kind), label: this.text(subject.label) };
    if (subject.slot !== undefined) shared.slot = this.text(subject.slot);
    this.subjects.set(subject.id, shared);
    return shared;
  }

  private text<T extends string>(text: T): T {
    const known = this.texts.get(text);
    if (known === undefined) this.texts.set(text, text);
    return (known ?? text) as T;
  }

  /** `likely` is the previous value's object. It usually matches, which saves the look-up. */
  private object<T extends object>(value: T, likely?: T): T {
    if (likely && isSame(likely, value)) return likely;
    const key = JSON.stringify(value);
    if (!this.objects.has(key)) this.objects.set(key, value);
    return this.objects.get(key) as T;
  }
}
