import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { AirworthyError } from '../../../shared/errors.js';
import { type Clock, systemClock, withTimeout } from '../../../shared/time/clock.js';
import { type Link, linkInThread, linkOverPort } from './link.js';
import { type MainSide, Receiver, type ReceiverOptions } from './receiver.js';

const PING_DEADLINE_MS = 5000;
/** The thread's objects are short-lived, and the default young generation would take 48 MB. */
const WORKER_LIMITS = { maxYoungGenerationSizeMb: 12 };

/** Starts and stops the receiver, and is the main thread's link to it in between. */
export class ReceiverHost implements Link<Receiver> {
  private link?: Link<Receiver>;
  private worker?: Worker;
  private pinging?: Promise<void>;

  /** With a clock, which no other thread could use, the receiver runs in this one. */
  async start(options: ReceiverOptions, main: MainSide, clock?: Clock): Promise<void> {
    if (clock) {
      this.link = linkInThread(new Receiver(options, linkInThread(main), clock));
      return;
    }
    const script = new URL('./receiver-worker.js', import.meta.url);
    const worker = new Worker(script, { workerData: options, resourceLimits: WORKER_LIMITS });
    const link = linkOverPort<Receiver>(worker, () => main);
    // It has failed to start where its first sign of life is an error.
    await Promise.all([once(worker, 'message'), link.ask('ping')]).catch((cause) => {
      throw new AirworthyError('unavailable', `cannot start ingest: ${cause.message}`, { cause });
    });
    // A crash of the thread ends the process, as one of the main thread does, so that its supervisor starts it again.
    const crash = (cause: unknown): never => {
      throw new Error('the ingest thread has crashed', { cause });
    };
    worker.on('error', crash).on('exit', (status) => this.worker && crash(status));
    [this.link, this.worker] = [link, worker];
  }

  tell: Link<Receiver>['tell'] = (name, ...values) => this.link?.tell(name, ...values);

  ask: Link<Receiver>['ask'] = (name, ...values) =>
    this.link?.ask(name, ...values) ?? Promise.reject(new AirworthyError('unavailable', 'ingest is not running'));

  async ping(): Promise<void> {
    this.pinging ??= this.ask('ping').finally(() => {
      this.pinging = undefined;
    });
    await withTimeout(systemClock, PING_DEADLINE_MS, 'the ingest thread', this.pinging).catch(({ message }) => {
      throw new AirworthyError('unavailable', message);
    });
  }

  async stop(): Promise<void> {
    const { link, worker } = this;
    this.link = undefined;
    try {
      await link?.ask('stop');
    } finally {
      this.worker = undefined;
      // It has closed its databases, so that it cannot be ended in the midst of SQLite.
      await worker?.terminate();
    }
  }
}
