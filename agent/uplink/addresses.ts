import { connect } from 'node:net';
import { unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { splitAddress } from '../../shared/wire/join-token.js';
import type { Identity } from './identity-file.js';

const PROBE_DEADLINE_MS = 4000;

/** Where to look for the collector, in order. Addresses in the settings replace the one at which the node joined. */
export function collectorAddresses({ collectorAddress, standbys = [] }: Identity, given?: string | string[]): string[] {
  return unique([given ?? collectorAddress, standbys].flat());
}

/**
 * Rejects where nothing accepts a connection there. A dead machine would otherwise cost a minute, which is how long
 * a busy collector is given to answer.
 */
export function probe(address: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const socket = connect({ ...splitAddress(address), timeout: PROBE_DEADLINE_MS });
    socket.on('timeout', () => socket.destroy(new Error('no answer')));
    socket.on('error', ({ message, code }: NodeJS.ErrnoException) =>
      reject(new AirworthyError('unavailable', `cannot reach the collector at ${address}: ${message || code}`)),
    );
    socket.on('connect', () => {
      socket.destroy();
      resolve();
    });
  });
}
