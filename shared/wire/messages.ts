// The contract's messages as the code holds them. proto/airworthy/v1 says what each field means.
import type { NodeEvent } from '../model/event.js';
import type { NodeInventory } from '../model/inventory.js';
import type { Json } from '../model/json.js';
import type { Labels } from '../model/measurement.js';
import type { CheckResult } from '../model/result.js';
import type { AgentStatus, Assignment } from '../model/step.js';
import type { airworthy } from './generated/proto.js';

export const OUTPUT_CHUNK_BYTES = 256 * 1024;
export const EVENTS_PER_RECORD = 128;
export const MAX_RECEIPTS_IN_HELLO = 256;

type Hyphenated<Name> = Name extends `${infer Word}_${infer Rest}` ? `${Word}-${Hyphenated<Rest>}` : Name & string;

/** GAP_REASON_SPOOL_FULL becomes "spool-full". */
type ValueNames<Enum, Prefix extends string> = Exclude<
  { [Key in keyof Enum]: Key extends `${Prefix}_${infer Name}` ? Lowercase<Hyphenated<Name>> : never }[keyof Enum],
  'unspecified'
>;

/** Blocks travel in one lane. Events, results, raw output and gaps travel in order in the other. */
export type Lane = ValueNames<typeof airworthy.v1.Lane, 'LANE'>;
export type GapReason = ValueNames<typeof airworthy.v1.GapReason, 'GAP_REASON'>;

type EnumNames<T> =
  | (T extends airworthy.v1.Lane ? Lane : never)
  | (T extends airworthy.v1.GapReason ? GapReason : never)
  | (T extends airworthy.v1.Shape ? ValueNames<typeof airworthy.v1.Shape, 'SHAPE'> : never)
  | (T extends airworthy.v1.Environment ? ValueNames<typeof airworthy.v1.Environment, 'ENVIRONMENT'> : never)
  | (T extends airworthy.v1.SubjectKind ? ValueNames<typeof airworthy.v1.SubjectKind, 'SUBJECT_KIND'> : never)
  | (T extends airworthy.v1.ResultStatus ? ValueNames<typeof airworthy.v1.ResultStatus, 'RESULT_STATUS'> : never);

/** A generated class also has members that are no fields. Only those may be undefined. */
type FieldName<T> = { [Key in keyof T]-?: undefined extends T[Key] ? never : Key }[keyof T];

type DecodedMessage<T> = { [Key in FieldName<T> as null extends T[Key] ? never : Key]: Decoded<T[Key]> } & {
  [Key in FieldName<T> as null extends T[Key] ? Key : never]?: Decoded<NonNullable<T[Key]>>;
};

/** What fields.ts makes of a generated type: plain objects, with enums as names and unset fields absent. */
type Decoded<T> = T extends string | boolean | Uint8Array
  ? T
  : T extends number
    ? `${number}` extends `${T}`
      ? number
      : EnumNames<T>
    : T extends (infer Element)[]
      ? Decoded<Element>[]
      : T extends airworthy.v1.Labels
        ? Labels
        : DecodedMessage<T>;

/** A message whose `Changed` fields have the model's types, or may be left out. */
type Message<T, Changed> = Omit<Decoded<T>, keyof Changed> & Changed;

interface Revisions {
  revision?: number;
  handledRevision?: number;
}

export type JoinRequest = Message<airworthy.v1.JoinRequest, { inventory: NodeInventory }>;
export type JoinResponse = Decoded<airworthy.v1.JoinResponse>;
export type RenewRequest = Decoded<airworthy.v1.RenewRequest>;
export type RenewResponse = Decoded<airworthy.v1.RenewResponse>;
export type Receipt = Decoded<airworthy.v1.Receipt>;
export type CollectorEpoch = Decoded<airworthy.v1.CollectorEpoch>;
export type EpochComparison = Decoded<airworthy.v1.CompareEpochsRequest>;
export type Hello = Message<airworthy.v1.Hello, { inventory: NodeInventory; kept?: Receipt[] }>;
export type Welcome = Decoded<airworthy.v1.Welcome>;
export type Item = Decoded<airworthy.v1.Item>;
export type Gap = Decoded<airworthy.v1.Gap>;
export type OutputChunk = Decoded<airworthy.v1.OutputChunk>;
export type ConnectRequest = Message<airworthy.v1.ConnectRequest, Revisions & { hello?: Hello; status?: AgentStatus }>;
export type ConnectResponse = Message<
  airworthy.v1.ConnectResponse,
  Revisions & { assignment?: Assignment; backlogWindow?: number; renew?: boolean }
>;

export interface EventBatch {
  events: NodeEvent[];
  /** Set by decoding: the reason for each event that could not be read. */
  unreadable?: string[];
}

/** Exactly one field is set. */
export type RecordBody = Message<airworthy.v1.RecordBody, { batch?: EventBatch; result?: CheckResult }>;

/** Every field under a type, as text such as ".gpus.serial?=string". JSON counts as the string that it travels in. */
type Paths<T> = Json extends T
  ? `=${string}`
  : T extends string | number | boolean
    ? `=${T}`
    : T extends (infer Element)[]
      ? `[]${Paths<Element>}`
      : string extends keyof T
        ? `=${string}`
        : {
            [Key in keyof T &
              string]: `.${Key}${undefined extends T[Key] ? '?' : ''}${Paths<Exclude<T[Key], undefined>>}`;
          }[keyof T & string];

type Difference<Model, T> = Exclude<Paths<Model>, Paths<Decoded<T>>> | Exclude<Paths<Decoded<T>>, Paths<Model>>;
type None<T extends never> = T;

/**
 * The model and the .proto files have the same fields, or else this does not compile and the error names the field.
 * No agent can state a `source`, a `nameOnNode` or that an output is `dropped`.
 * A measurement is narrower in the model, since decoding leaves out one with no value or an unknown metric.
 * @public
 */
export type ModelMatchesContract = None<
  | Difference<Omit<NodeInventory, 'source' | 'nameOnNode'>, airworthy.v1.NodeInventory>
  | Difference<NodeEvent, airworthy.v1.NodeEvent>
  | Difference<Assignment, airworthy.v1.Assignment>
  | Difference<AgentStatus, airworthy.v1.AgentStatus>
  | Exclude<
      Difference<CheckResult & Required<Pick<CheckResult, 'digests'>>, airworthy.v1.CheckResult>,
      `.measurements[].${'metric' | 'value'}${string}` | `.outputs[].dropped${string}`
    >
>;
