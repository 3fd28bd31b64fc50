// What a message must satisfy beyond its types in the .proto files.

import { isMetricName } from '../catalogue.js';
import { messageOf } from '../errors.js';
import type { NodeEvent } from '../model/event.js';
import type { Measurement } from '../model/measurement.js';
import type { CheckResult } from '../model/result.js';
import {
  anyNumber,
  checked,
  type Field,
  flag,
  integer,
  json,
  jsonObject,
  optional,
  type Refinements,
  refuse,
  text,
} from './fields.js';
import {
  EVENTS_PER_RECORD,
  type EventBatch,
  type Hello,
  MAX_RECEIPTS_IN_HELLO,
  type Receipt,
  type RecordBody,
} from './messages.js';

function boundedText(maxLength: number): Field<string> {
  return checked(text, ({ length }) => length > 0 && length <= maxLength, `must have 1 to ${maxLength} characters`);
}

const id = boundedText(1024);
const time = checked(anyNumber, (ms) => Math.abs(ms) <= 8.64e15, 'is not a time');
const sha256 = checked(text, (hash) => /^[0-9a-f]{64}$/.test(hash), 'is not a SHA-256 hash');

/** A number that a driver gave as nonsense is sent as unknown, rather than keep the node from connecting. */
function withoutNonsense(device: Field<object>): Field<object> {
  const isSound = (value: unknown): boolean => typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return {
    read: device.read,
    write: (value) => device.write(Object.fromEntries(Object.entries(value).filter(([, one]) => isSound(one)))),
  };
}

/** Gives the reason in place of an element that cannot be read, so that its neighbours in the list are kept. */
function orReason<T extends object>(element: Field<T>): Field<T | string> {
  return {
    write: (value) => element.write(value as T),
    read(wire, name) {
      try {
        return element.read(wire, name);
      } catch (error) {
        return messageOf(error);
      }
    },
  };
}

/** The elements that were read. The reasons for the others are added to `reasons`. */
function readable<T extends object>(elements: (T | string)[], reasons: string[]): T[] {
  for (const element of elements) if (typeof element === 'string') reasons.push(element);
  return elements.filter((element) => typeof element !== 'string');
}

function keepReadableEvents(batch: Field<{ events: (NodeEvent | string)[] }>): Field<EventBatch> {
  return {
    write: batch.write,
    read(wire, name) {
      const sent = batch.read(wire, name).events;
      if (sent.length > EVENTS_PER_RECORD) refuse('events', 'are too many for one record');
      const unreadable: string[] = [];
      const events = readable(sent, unreadable);
      if (unreadable.length === 0) return { events };
      return events.length > 0 ? { events, unreadable } : refuse(name, `has no readable event: ${unreadable[0]}`);
    },
  };
}

function flawOf({ metric, value, expected, repeats, observedSeconds, conditions }: Measurement): string | undefined {
  if (!isMetricName(metric)) return 'this collector does not know that metric; upgrade it';
  const numbers = [value, expected ?? 0, repeats?.spread ?? 0, observedSeconds ?? 0, conditions.powerLimitWatts ?? 0];
  return numbers.every(Number.isFinite) ? undefined : 'it holds something that is not a number';
}

/** One unusable measurement, fact or subject must not cost the others. To the gate it is missing evidence. */
function keepUsableEvidence(result: Field<CheckResult>): Field<CheckResult> {
  return {
    write: (value) => result.write({ ...value, digests: value.digests ?? [] }),
    read(wire, name) {
      const { digests: sentDigests = [], ...sent } = result.read(wire, name);
      const reasons: string[] = [];
      const digests = readable(sentDigests, reasons);
      const subjects = readable(sent.subjects, reasons);
      const facts = readable(sent.facts, reasons);
      const problems = new Set<string>();
      const measurements = readable(sent.measurements, reasons).filter((candidate) => {
        const flaw = flawOf(candidate);
        if (flaw) problems.add(`A measurement of ${candidate.metric.slice(0, 100)} was left out: ${flaw}.`);
        return !flaw;
      });
      if (reasons.length > 0) problems.add(`Part of the result could not be read, and was left out: ${reasons[0]}.`);
      // The gate cannot ask for evidence of a subject that it never sees, so the result must not count as whole.
      const status = reasons.length > 0 && sent.status === 'completed' ? 'cut-short' : sent.status;
      const evidence = { subjects, measurements, facts, ...(digests.length > 0 && { digests }) };
      return { ...sent, ...evidence, status, problems: [...sent.problems, ...problems] };
    },
  };
}

function withSoundRanges(hello: Field<Hello>): Field<Hello> {
  const areSound = (all: Receipt[]): boolean =>
    all.length <= MAX_RECEIPTS_IN_HELLO && all.every(({ first, last }) => first <= last);
  return checked(
    { read: hello.read, write: (value) => hello.write({ ...value, kept: value.kept ?? [] }) },
    ({ acknowledged, kept = [] }) => areSound(acknowledged) && areSound(kept),
    'acknowledges too many ranges, or a reversed one',
  );
}

export const refinements: Refinements = {
  scalars: {
    'JoinResponse.nodeId': id,
    'ConnectRequest.revision': optional(integer),
    'ConnectRequest.handledRevision': optional(integer),
    'ConnectResponse.revision': optional(integer),
    'ConnectResponse.handledRevision': optional(integer),
    'ConnectResponse.backlogWindow': optional(integer),
    'ConnectResponse.renew': optional(flag),
    'NodeInventory.name': boundedText(253),
    'Assignment.collectorNowMs': time,
    'Step.id': id,
    'Step.parameters': jsonObject,
    'BarrierRelease.atMs': time,
    'BarrierRelease.payloads': jsonObject,
    'BarrierArrival.payload': json,
    'RunningStep.id': id,
    'NodeEvent.id': id,
    'NodeEvent.kind': boundedText(128),
    'NodeEvent.atMs': time,
    'CheckResult.stepId': id,
    'CheckResult.check': id,
    'CheckResult.nodeId': id,
    'CheckResult.startedAtMs': time,
    'CheckResult.endedAtMs': time,
    'CheckResult.data': jsonObject,
    'OutputRef.sha256': sha256,
    'OutputChunk.sha256': sha256,
    'Gap.fromMs': time,
    'Gap.toMs': time,
    // `flawOf` checks these, and names the metric.
    'Measurement.value': anyNumber,
    'Measurement.expected': anyNumber,
    'Measurement.observedSeconds': anyNumber,
    'Conditions.powerLimitWatts': anyNumber,
    'Repeats.spread': anyNumber,
  },
  messages: {
    GpuInfo: withoutNonsense,
    Hello: withSoundRanges,
    EventBatch: keepReadableEvents,
    'EventBatch.events': orReason,
    CheckResult: keepUsableEvidence,
    'CheckResult.subjects': orReason,
    'CheckResult.measurements': orReason,
    'CheckResult.facts': orReason,
    'CheckResult.digests': orReason,
    RecordBody: (body: Field<RecordBody>) =>
      checked(body, (sent) => Object.keys(sent).length === 1, 'holds nothing that this collector knows'),
  },
};
