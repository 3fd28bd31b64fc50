import { createHmac, timingSafeEqual } from 'node:crypto';
import { ChannelCredentials, Client } from '@grpc/grpc-js';
import { unique } from '../../shared/collections.js';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { formatTime } from '../../shared/format.js';
import type { Logger } from '../../shared/logger.js';
import { COLLECTOR_TLS_NAME, clientOptions, collectorService } from '../../shared/wire/contract.js';
import type { CollectorEpoch, EpochComparison } from '../../shared/wire/messages.js';
import type { CollectorEvents } from '../collector-events.js';
import type { IngestStores } from '../store/ingest-stores.js';
import type { FencedBy } from '../store/succession-store.js';
import type { Authority } from './authority.js';

const COMPARE_PERIOD_MS = 10_000;
const COMPARE_DEADLINE_MS = 3000;

interface FenceOptions {
  stores: Pick<IngestStores, 'succession'>;
  authority: Authority;
  events: CollectorEvents;
  logger: Logger;
  standbys?: string[];
  onFenced(reason: AirworthyError): void;
}

export function describeFence({ epoch, from }: FencedBy): string {
  return `this collector is fenced: another was promoted at ${formatTime(epoch)} (collector epoch ${epoch}, heard from ${from})`;
}

/** Shuts this collector to agents for good once an agent or another collector proves that a later one was promoted. */
export class Fence {
  readonly epoch: number;
  /** What agents are told, once it is fenced. It is `unavailable`, so that they go on to their next address. */
  refusal?: AirworthyError;
  private timer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(private readonly options: FenceOptions) {
    const { succession } = options.stores;
    const fencedBy = succession.get('fencedBy');
    this.epoch = succession.epoch;
    this.refusal = fencedBy && new AirworthyError('unavailable', describeFence(fencedBy));
  }

  /** Compares epochs with the site's other collectors, now and periodically. One that does not answer says nothing. */
  start(): void {
    const { stores, standbys = [], events } = this.options;
    const addresses = unique([...standbys, ...(stores.succession.get('promotion')?.formerAddresses ?? [])]);
    const compare = async (): Promise<unknown> => Promise.allSettled(addresses.map((one) => this.compareWith(one)));
    if (addresses.length > 0) this.timer = setInterval(compare, COMPARE_PERIOD_MS);
    void compare().then(() => this.isStopped || this.refusal || events.emit('epochs', undefined));
  }

  stop(): void {
    this.isStopped = true;
    clearInterval(this.timer);
  }

  prove(): CollectorEpoch {
    return { number: this.epoch, proofs: this.proofsOf(this.epoch) };
  }

  refuseIfFenced(): void {
    if (this.refusal) throw this.refusal;
  }

  /** Throws where the agent may not stay. */
  hearAgent(heard: CollectorEpoch | undefined, name: string): void {
    const isBelieved = !heard || this.hear(heard, name);
    this.refuseIfFenced();
    if (isBelieved) return;
    const problem = `it names collector epoch ${heard.number} without proof of such a promotion`;
    throw new AirworthyError('forbidden', `${problem}: remove its identity.json, and join it again`);
  }

  answer({ collectorEpoch }: EpochComparison, from: string): EpochComparison {
    this.hear(collectorEpoch, from);
    return { collectorEpoch: this.prove() };
  }

  /** Gives false for a later epoch that no holder of this site's keys has vouched for. */
  private hear({ number: epoch, proofs }: CollectorEpoch, from: string): boolean {
    if (epoch <= this.epoch || this.refusal || this.isStopped) return true;
    const isGiven = (own: Buffer): boolean =>
      proofs.some((proof) => proof.length === own.length && timingSafeEqual(proof, own));
    if (!this.proofsOf(epoch).some(isGiven)) return false;
    const { stores, events, logger, onFenced } = this.options;
    const fencedBy = { epoch, from };
    this.refusal = new AirworthyError('unavailable', describeFence(fencedBy));
    try {
      stores.succession.save('fencedBy', fencedBy);
    } catch (error) {
      logger.error({ reason: messageOf(error) }, 'could not record that this collector is fenced');
    }
    events.emit('epochs', fencedBy);
    onFenced(this.refusal);
    return true;
  }

  private proofsOf(epoch: number): Buffer[] {
    const { active } = this.options.authority;
    return active.map(({ authorityKey }) =>
      createHmac('sha256', authorityKey).update(`collector epoch ${epoch}`).digest(),
    );
  }

  private async compareWith(address: string): Promise<void> {
    const { path, requestSerialize, responseDeserialize } = collectorService.compareEpochs;
    const client = new Client(
      `dns:${address}`,
      ChannelCredentials.createSsl(Buffer.from(this.options.authority.certificates)),
      {
        ...clientOptions,
        'grpc.ssl_target_name_override': COLLECTOR_TLS_NAME,
      },
    );
    const [request, limit] = [{ collectorEpoch: this.prove() }, { deadline: Date.now() + COMPARE_DEADLINE_MS }];
    const answer = await new Promise<EpochComparison | undefined>((resolve) =>
      client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, limit, (_error, given) =>
        resolve(given),
      ),
    );
    client.close();
    if (answer) this.hear(answer.collectorEpoch, address);
  }
}
