import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { connect as connectTls } from 'node:tls';
import { serveHttp } from '../../../cli/serve-http.js';
import { collectorSettingsSchema } from '../../../collector/collector-settings.js';
import { bareCollector } from '../../support/bare-collector.js';
import { airworthy } from '../../support/cli.js';
import { temporaryFolder } from '../../support/environment.js';

async function serveOffLoopback(t, http = {}) {
  const collector = await bareCollector();
  // This is 127.0.0.1, in a spelling that the server takes for an address that others can reach.
  Object.assign(collector.settings.http, { listen: '127.1:0', ...http });
  const server = await serveHttp(collector);
  t.after(() => server.close().then(() => collector.close()));
  const local = (...args) => airworthy([...args, '--data-dir', collector.settings.dataDir]);
  const remote = (url, ...args) =>
    airworthy(['nodes', '--url', url, '--token', server.token, ...args], {
      env: { AIRWORTHY_DATA_DIR: temporaryFolder() },
    });
  return { collector, server, port: Number(new URL(server.url).port), local, remote };
}

test("off loopback the port serves TLS from the site's CA, for this machine's names and no others", async (t) => {
  const { collector, port, server } = await serveOffLoopback(t, { names: ['gpus.example', '2001:db8::7'] });
  const socket = connectTls({ host: '127.0.0.1', port, ca: collector.authority.certificates });
  await once(socket, 'secureConnect');
  const certificate = new X509Certificate(socket.getPeerCertificate().raw);
  socket.destroy();
  for (const name of ['gpus.example', 'localhost', hostname()]) assert.ok(certificate.checkHost(name), name);
  assert.deepEqual(
    [certificate.checkIP('2001:db8::7'), certificate.checkHost('other.example')],
    ['2001:db8::7', undefined],
  );

  const plain = await fetch(`http://127.0.0.1:${port}/metrics`);
  assert.deepEqual([plain.status, /use https:/.test((await plain.json()).error.message)], [400, true]);
  const [mute, stuck] = [0, 1].map(() =>
    connect(port, '127.0.0.1')
      .on('error', () => undefined)
      .resume(),
  );
  await new Promise((resolve) => stuck.write(Buffer.of(22, 3, 1), resolve));
  await server.close();
  await Promise.all([mute, stuck].map((one) => one.closed || new Promise((resolve) => one.on('close', resolve))));
});

test('commands trust it on its own machine, and elsewhere with --ca, all through a rotation', async (t) => {
  const { server, port, local, remote } = await serveOffLoopback(t);
  const exportCa = async (rewrite = (pem) => pem) => {
    const path = join(temporaryFolder(), 'ca.pem');
    writeFileSync(path, rewrite((await local('ca', 'certificate')).stdout));
    return path;
  };
  const before = await exportCa((pem) => `\ufeffca: |\n${pem}`.replaceAll('\n', '\r\n  '));
  assert.match((await remote(server.url)).stderr, /airworthy ca certificate.*--ca/);
  assert.match((await remote(`http://127.0.0.1:${port}`)).stderr, /serves HTTPS/);
  assert.match((await remote(server.url, '--ca', await exportCa(() => 'text'))).stderr, /holds no PEM certificate/);

  assert.match((await local('ca', 'rotate')).stdout, /Made a new CA/);
  const during = await exportCa();
  const statuses = async () => [
    (await remote(server.url, '--ca', before)).status,
    (await remote(server.url, '--ca', during)).status,
  ];
  assert.deepEqual(await statuses(), [0, 0]);
  assert.match((await local('ca', 'retire')).stdout, /is retired/);
  assert.deepEqual(await statuses(), [2, 0]);
  assert.equal((await local('ca', '--json')).json().authorities.length, 1);
});

test('plain HTTP off loopback is a setting, and still needs a token', async (t) => {
  const { server, port, remote } = await serveOffLoopback(t, { plain: true });
  assert.equal((await fetch(`${server.url}/metrics`)).status, 401);
  assert.match((await remote(`https://127.0.0.1:${port}`)).stderr, /serves plain HTTP/);
  const refusal = (http) => collectorSettingsSchema.safeParse({ http }).error.message;
  assert.match(refusal({ plain: true, tls: { certificate: 'a', key: 'b' } }), /either tls or plain/);
  assert.match(refusal({ names: ['gpus.example:9470'] }), /no port/);
});
