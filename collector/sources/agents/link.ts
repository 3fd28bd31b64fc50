import { deserialize, serialize } from 'node:v8';
import type { MessagePort } from 'node:worker_threads';
import { AirworthyError, type ErrorCode, messageOf } from '../../../shared/errors.js';

type Method = (...values: never[]) => unknown;
type Methods<Side> = Record<keyof Side, Method>;

/** Calls the methods of the other side, in order, whether that is in this thread or another. Values are plain data. */
export interface Link<Side extends Methods<Side>> {
  /** For a method that gives nothing and does not throw. */
  tell<Name extends keyof Side>(name: Name, ...values: Parameters<Side[Name]>): void;
  ask<Name extends keyof Side>(name: Name, ...values: Parameters<Side[Name]>): Promise<Awaited<ReturnType<Side[Name]>>>;
}

/** A call that wants an answer has an id, which the answer repeats. */
type Message =
  | { id?: number; name: PropertyKey; values: unknown[] }
  | { id: number; name?: undefined; value?: unknown; failure?: { code?: ErrorCode; message: string } };

/** Thousands of messages may come at once, as when a round starts, and sockets must be served between them. */
const TURN_MS = 4;

function call(side: object, name: PropertyKey, values: unknown[]): unknown {
  return Reflect.apply(Reflect.get(side, name), side, values);
}

export function linkInThread<Side extends Methods<Side>>(side: Side): Link<Side> {
  return {
    tell: (name, ...values) => void call(side, name, values),
    ask: (name, ...values) => new Promise((resolve) => resolve(call(side, name, values) as never)),
  };
}

/** `own` gives this side, whose methods the other may call. */
export function linkOverPort<Side extends Methods<Side>>(
  port: Pick<MessagePort, 'postMessage'> & { on(event: 'message', listener: (bytes: Uint8Array) => void): unknown },
  own: () => object,
): Link<Side> {
  const waiting = new Map<number, { resolve(value: never): void; reject(error: Error): void }>();
  let lastId = 0;
  // As bytes, so that the receiver decodes each message in its turn, and not all of them as they arrive.
  const post = (message: Message): void => port.postMessage(serialize(message));

  async function answer(id: number, name: PropertyKey, values: unknown[]): Promise<void> {
    try {
      post({ id, value: await call(own(), name, values) });
    } catch (error) {
      post({
        id,
        failure: { code: error instanceof AirworthyError ? error.code : undefined, message: messageOf(error) },
      });
    }
  }

  function handle(message: Message): void {
    if (message.name === undefined) {
      const { id, value, failure } = message;
      const asker = waiting.get(id);
      waiting.delete(id);
      if (!failure) asker?.resolve(value as never);
      else asker?.reject(failure.code ? new AirworthyError(failure.code, failure.message) : new Error(failure.message));
    } else if (message.id === undefined) call(own(), message.name, message.values);
    else void answer(message.id, message.name, message.values);
  }

  const arrived: Uint8Array[] = [];
  function takeTurn(): void {
    const endsMs = performance.now() + TURN_MS;
    let count = 0;
    do handle(deserialize(arrived[count] as Uint8Array));
    while (++count < arrived.length && performance.now() < endsMs);
    arrived.splice(0, count);
    if (arrived.length > 0) setImmediate(takeTurn);
  }
  port.on('message', (bytes) => arrived.push(bytes) === 1 && setImmediate(takeTurn));

  return {
    tell: (name, ...values) => post({ name, values }),
    ask: (name, ...values) =>
      new Promise((resolve, reject) => {
        post({ id: ++lastId, name, values });
        waiting.set(lastId, { resolve, reject });
      }),
  };
}
