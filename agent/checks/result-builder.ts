import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { gpuModelOf } from '../../shared/catalogue.js';
import type { Digests } from '../../shared/model/digests.js';
import type { JsonObject } from '../../shared/model/json.js';
import type { Conditions, Fact, Measurement } from '../../shared/model/measurement.js';
import { type CheckResult, emptyResult, type ResultStatus } from '../../shared/model/result.js';
import type { Step } from '../../shared/model/step.js';
import { nodeSubject, type Subject } from '../../shared/model/subject.js';
import type { NodeContext } from './check-runner.js';

export interface StepOutcome {
  result: CheckResult;
  outputs: Uint8Array[];
}

/** Collects a step's result as its check runs. What it holds is kept even where the step then throws or is ended. */
export class ResultBuilder {
  private readonly result: CheckResult;
  private readonly outputs: Uint8Array[] = [];

  constructor(
    step: Step,
    private readonly node: NodeContext,
    startedAtMs: number,
  ) {
    this.result = emptyResult(step, { nodeId: node.nodeId, status: 'completed', atMs: startedAtMs });
    this.expect([nodeSubject(node.nodeId)]);
  }

  /** Names what the check sets out to measure. Call it first. The node itself is always named. */
  expect(subjects: Subject[]): void {
    const named = new Set(this.result.subjects.map(({ id }) => id));
    this.result.subjects.push(...subjects.filter(({ id }) => !named.has(id)));
  }

  /** The driver is added to the conditions, and for a GPU or GPU pair its model and power limit. */
  measure(measurement: Omit<Measurement, 'conditions'> & { conditions?: Conditions }): void {
    const { metric, subject, value } = measurement;
    if (!Number.isFinite(value)) {
      this.problem(`${metric} of ${subject.label || 'the node'} came out as ${value}.`);
      return;
    }
    this.result.measurements.push({
      ...measurement,
      conditions: { ...this.conditionsOf(subject), ...measurement.conditions },
    });
  }

  fact(fact: Fact): void {
    if (!this.result.facts.some((known) => isDeepStrictEqual(known, fact))) this.result.facts.push(fact);
  }

  digests(digests: Digests): void {
    this.result.digests = [...(this.result.digests ?? []), digests];
  }

  note(text: string): void {
    this.result.notes.push(text);
  }

  /** Records something that could not be read. It does not change the status. */
  problem(text: string): void {
    if (!this.result.problems.includes(text)) this.result.problems.push(text);
  }

  /** The step did not complete. The first status given holds. */
  incomplete(status: Exclude<ResultStatus, 'completed'>, problem: string): void {
    if (this.result.status === 'completed') this.result.status = status;
    this.problem(problem);
  }

  attach(data: JsonObject): void {
    this.result.data = { ...this.result.data, ...data };
  }

  keepOutput(name: string, text: string): void {
    const content = Buffer.from(text);
    this.outputs.push(content);
    this.result.outputs.push({
      name,
      sha256: createHash('sha256').update(content).digest('hex'),
      bytes: content.length,
    });
  }

  finish(endedAtMs: number): StepOutcome {
    // A runner that outlives its deadline must not change what was reported.
    return { result: structuredClone({ ...this.result, endedAtMs }), outputs: [...this.outputs] };
  }

  private conditionsOf(subject: Subject): Conditions {
    const { gpus, driverVersion } = this.node;
    const gpu = subject.kind.startsWith('gpu') ? gpus.find(({ uuid }) => subject.id.startsWith(uuid)) : undefined;
    return {
      ...(driverVersion !== undefined && { driver: driverVersion }),
      ...(gpu && { model: gpuModelOf(gpu) }),
      ...(gpu?.powerLimitWatts !== undefined && { powerLimitWatts: gpu.powerLimitWatts }),
    };
  }
}
