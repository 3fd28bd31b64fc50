import { checkServerIdentity, createSecureContext } from 'node:tls';
import { ChannelCredentials, Client, type MethodDefinition } from '@grpc/grpc-js';
import { COLLECTOR_TLS_NAME, clientOptions, fromGrpcStatus } from '../../shared/wire/contract.js';
import { pinOf, serverNameOf } from '../../shared/wire/join-token.js';
import type { Identity } from './identity-file.js';

export const CALL_DEADLINE_MS = 60_000;

type Trust = Pick<Identity, 'authority'> & Partial<Identity>;

export interface Credentials {
  channel: ChannelCredentials;
  serverName: string;
}

export function credentialsOf({ authority, privateKey, certificate }: Trust): Credentials {
  // Node may otherwise offer P-384, which costs the collector several times as much for each handshake.
  const protocol = { minVersion: 'TLSv1.3', ecdhCurve: 'P-256' } as const;
  const context = createSecureContext({ ca: authority, key: privateKey, cert: certificate, ...protocol });
  const channel = ChannelCredentials.createFromSecureContext(context, {
    // The server name only chooses the CA. Each CA's certificate for the collector holds the same name.
    checkServerIdentity: (_serverName, peer) => checkServerIdentity(COLLECTOR_TLS_NAME, peer),
  });
  return { channel, serverName: serverNameOf(pinOf(authority)) };
}

export function openClient(address: string, { channel, serverName }: Credentials): Client {
  return new Client(`dns:${address}`, channel, { ...clientOptions, 'grpc.ssl_target_name_override': serverName });
}

export function callOnce<Request, Response>(
  client: Client,
  { path, requestSerialize, responseDeserialize }: MethodDefinition<Request, Response>,
  request: Request,
): Promise<Response> {
  const options = { deadline: Date.now() + CALL_DEADLINE_MS };
  return new Promise((resolve, reject) => {
    client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, options, (error, response) =>
      error ? reject(fromGrpcStatus(error)) : resolve(response as Response),
    );
  });
}
