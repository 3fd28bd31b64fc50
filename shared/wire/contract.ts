import { type MethodDefinition, status } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { AirworthyError, type ErrorCode, messageOf } from '../errors.js';
import { limits } from '../limits.js';
import { fieldOf } from './fields.js';
import type {
  ConnectRequest,
  ConnectResponse,
  EpochComparison,
  JoinRequest,
  JoinResponse,
  RecordBody,
  RenewRequest,
  RenewResponse,
} from './messages.js';
import { refinements } from './validation.js';

interface Codec<T> {
  encode(value: T): Buffer;
  /** Throws an AirworthyError that names what is wrong. */
  decode(bytes: Uint8Array): T;
}

/** The name in the collector's certificate. Agents trust its CA, so any address may lead to it. */
export const COLLECTOR_TLS_NAME = 'collector.airworthy.invalid';

/** Room for the fields around an item's body. */
export const MAX_ITEM_BYTES = limits.grpcMessageBytes - 1024;

/** A call is decoded before its sender is known, and decoding can take a hundred times its size. */
const MAX_CALL_BYTES = 256 * 1024;

export const channelOptions = {
  'grpc.max_receive_message_length': limits.grpcMessageBytes,
  'grpc.keepalive_time_ms': 60_000,
  'grpc.keepalive_timeout_ms': 30_000,
  'grpc.enable_channelz': 0,
};

export const clientOptions = {
  ...channelOptions,
  // Otherwise the agents of one process would share a connection.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_retries': 0,
  'grpc.enable_http_proxy': 0,
  'grpc.service_config_disable_resolution': 1,
};

const protoFolder = decodeURIComponent(new URL('../../../proto/', import.meta.url).pathname);
export const protoRoot = new protobuf.Root();
protoRoot.resolvePath = (_origin, target) => protoFolder + target;
protoRoot.loadSync('airworthy/v1/collector.proto');

/** Bytes that are not UTF-8 read as U+FFFD. Otherwise one message cut inside a character would cost its whole record. */
class ReplacingReader extends protobuf.BufferReader {
  override stringVerify(): string {
    return this.string();
  }
}

interface CodecOptions {
  maxBytes?: number;
  readerOf?(bytes: Uint8Array): protobuf.Reader;
}

function codecOf<T>(name: string, { maxBytes = limits.grpcMessageBytes, readerOf }: CodecOptions = {}): Codec<T> {
  const type = protoRoot.lookupType(`airworthy.v1.${name}`);
  const field = fieldOf(type, refinements);
  return {
    encode: (value) => type.encode(field.write(value) as object).finish() as Buffer,
    decode(bytes) {
      if (bytes.length > maxBytes) throw new AirworthyError('too-large', `a ${name} is over ${maxBytes} bytes`);
      try {
        return field.read(type.decode(readerOf?.(bytes) ?? bytes), 'it') as T;
      } catch (cause) {
        throw new AirworthyError('invalid-input', `a ${name} is not valid: ${messageOf(cause)}`, { cause });
      }
    },
  };
}

function methodOf<Request, Response>(name: string): MethodDefinition<Request, Response> {
  const declared = protoRoot.lookupService('airworthy.v1.CollectorService').methods[name];
  const request = codecOf<Request>(`${name}Request`, declared?.requestStream ? {} : { maxBytes: MAX_CALL_BYTES });
  const response = codecOf<Response>(`${name}Response`);
  return {
    path: `/airworthy.v1.CollectorService/${name}`,
    requestStream: declared?.requestStream === true,
    responseStream: declared?.responseStream === true,
    requestSerialize: request.encode,
    requestDeserialize: request.decode,
    responseSerialize: response.encode,
    responseDeserialize: response.decode,
  };
}

export const recordCodec = codecOf<RecordBody>('RecordBody', {
  readerOf: (bytes) => new ReplacingReader(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)),
});

export const collectorService = {
  join: methodOf<JoinRequest, JoinResponse>('Join'),
  renew: methodOf<RenewRequest, RenewResponse>('Renew'),
  connect: methodOf<ConnectRequest, ConnectResponse>('Connect'),
  compareEpochs: methodOf<EpochComparison, EpochComparison>('CompareEpochs'),
};

interface GrpcStatus {
  code: status;
  details: string;
}

const statusByCode: Record<ErrorCode, status> = {
  'invalid-input': status.INVALID_ARGUMENT,
  'too-large': status.RESOURCE_EXHAUSTED,
  'not-found': status.NOT_FOUND,
  conflict: status.ALREADY_EXISTS,
  unauthenticated: status.UNAUTHENTICATED,
  forbidden: status.PERMISSION_DENIED,
  unavailable: status.UNAVAILABLE,
  'timed-out': status.DEADLINE_EXCEEDED,
  cancelled: status.CANCELLED,
  corrupt: status.DATA_LOSS,
  'unsupported-version': status.UNIMPLEMENTED,
};

export function toGrpcStatus(error: unknown): GrpcStatus {
  if (error instanceof AirworthyError) return { code: statusByCode[error.code], details: error.message };
  return { code: status.UNAVAILABLE, details: 'the collector could not handle that; its log says why' };
}

export function fromGrpcStatus({ code, details }: GrpcStatus): AirworthyError {
  const known = (Object.keys(statusByCode) as ErrorCode[]).find((name) => statusByCode[name] === code);
  return new AirworthyError(known ?? 'unavailable', details);
}
