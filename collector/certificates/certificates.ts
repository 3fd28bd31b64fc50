import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import {
  type CertificateDetail,
  type CertificateKey,
  type CertificateSummary,
  describeSwap,
} from '../../shared/certificates/certificate.js';
import { CertificateDrafter, certificateIdOf, type Draft } from '../../shared/certificates/certificate-drafter.js';
import { keyIdOf, signText } from '../../shared/certificates/signed-text.js';
import { unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import type { Logger } from '../../shared/logger.js';
import { isNodesFault } from '../../shared/model/finding.js';
import type { NodeInventory } from '../../shared/model/inventory.js';
import type { Clock } from '../../shared/time/clock.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import { certificateKeyPath } from '../store/authority-file.js';
import type { CertificateStore } from '../store/certificate-store.js';
import type { Store } from '../store/store.js';

interface SigningKey extends CertificateKey {
  privateKey: KeyObject;
}

function readKey(path: string): KeyObject | undefined {
  try {
    return createPrivateKey(readFileSync(path));
  } catch {
    return undefined;
  }
}

/** Makes the key on first use. A site may put its own there instead. */
export function openSigningKey(dataDir: string): SigningKey {
  const path = certificateKeyPath(dataDir);
  if (!existsSync(path)) {
    const pem = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(`${path}.new`, pem, { mode: 0o600, flush: true });
    renameSync(`${path}.new`, path);
  }
  const privateKey = readKey(path);
  if (privateKey?.asymmetricKeyType !== 'ed25519') {
    const fix = 'Restore it, or remove it to sign with a new key from now on';
    throw new AirworthyError('corrupt', `${path} is not a readable Ed25519 private key. ${fix}`);
  }
  const publicKey = createPublicKey(privateKey);
  return {
    privateKey,
    keyId: keyIdOf(publicKey),
    publicKey: String(publicKey.export({ type: 'spki', format: 'pem' })),
  };
}

interface Dependencies {
  settings: { dataDir: string; productionPlan: string };
  store: Pick<Store, 'certificates' | 'waves' | 'nodes' | 'succession' | 'transaction'>;
  clock: Clock;
  logger: Logger;
}

/** A certificate of a shorter plan does not replace one that cleared the node for production. */
function replaces(newer: CertificateSummary, older: CertificateSummary): boolean {
  return newer.waveNumber >= older.waveNumber && (newer.plan === older.plan || newer.clearsForProduction);
}

/** Issues a certificate for each pass of a burn-in, and keeps track of which still stand. */
export class Certificates {
  private readonly key: SigningKey;
  private readonly stored: CertificateStore;
  private readonly drafters = new WeakMap<WaveRecord, CertificateDrafter>();

  constructor(private readonly uses: Dependencies) {
    const { settings, store, logger } = uses;
    this.key = openSigningKey(settings.dataDir);
    this.stored = store.certificates;
    const [newest] = this.stored.find({ limit: 1 });
    const earlierKeyId = newest && this.stored.head(newest.id)?.issuer.keyId;
    if (earlierKeyId && earlierKeyId !== this.key.keyId)
      logger.warn(
        { earlierKeyId },
        'the certificate key has changed: keep the old public key for earlier certificates',
      );
  }

  get publicKey(): CertificateKey {
    return { keyId: this.key.keyId, publicKey: this.key.publicKey };
  }

  /** Newest first. A node has one for each plan that it passed. */
  currentOf(nodeId: string): CertificateSummary[] {
    return this.stored.find({ nodeId, standing: 'current' });
  }

  detail(id: string): CertificateDetail {
    const [summary] = this.stored.find({ id });
    const certificate = this.stored.head(id);
    if (!summary || !certificate) throw new AirworthyError('not-found', `there is no certificate "${id}"`);
    return { ...summary, certificate };
  }

  /** For a node whose earlier fault still stands: a pass that did not disprove it clears nothing. */
  withhold(nodeId: string, reason: string): void {
    for (const { id } of this.currentOf(nodeId)) this.stored.supersede(id, { atMs: this.uses.clock.nowMs(), reason });
  }

  /** Records a failure, in `wave` or outside any. Only another pass certifies the node again. */
  supersede(nodeId: string, reason: string, wave?: WaveRecord): void {
    const failure = { atMs: this.uses.clock.nowMs(), reason };
    this.uses.store.transaction(() => {
      this.stored.addFailure(nodeId, failure, wave?.number);
      // A waiver judges an old wave again, which says nothing about later ones.
      for (const { id, waveNumber } of this.currentOf(nodeId))
        if (!wave || waveNumber <= wave.number) this.stored.supersede(id, failure);
    });
  }

  /** Inside the commit of the outcome. */
  noteFailures(wave: WaveRecord, nodes: JudgedNode[]): void {
    for (const judged of nodes) {
      const own = judged.findings.filter(isNodesFault);
      const checks = unique(own.map(({ check }) => check)).join(', ');
      if (checks) this.supersede(judged.node.id, `it failed ${checks} in wave ${wave.number}`, wave);
    }
  }

  /** Inside the commit of the verdict. Doing it again issues nothing more. */
  certify(wave: WaveRecord, judged: JudgedNode): void {
    const { settings, clock, store } = this.uses;
    const { inventory } = judged.node;
    if (judged.verdict !== 'pass' || wave.purpose !== 'burn-in' || !inventory) return;
    const rollbackMark = store.succession.rollbackMarkOf(wave);
    const ids = unique([undefined, rollbackMark]).map((mark) => certificateIdOf(wave, judged, mark));
    if (ids.some((id) => this.stored.find({ id }).length > 0)) return;
    const drafter =
      this.drafters.get(wave) ??
      new CertificateDrafter({
        wave,
        definition: judged.evidence,
        partners: (wave.retestOf ? store.waves.definition(wave.id).nodes : []).flatMap(({ partner, name }) =>
          partner ? name : [],
        ),
        atMs: clock.nowMs(),
        productionPlan: settings.productionPlan,
        keyId: this.key.keyId,
        rollbackMark,
      });
    this.drafters.set(wave, drafter);
    this.issue(drafter.draft(judged, inventory), drafter.planAndPolicy);
  }

  private issue({ head, headJson, opening }: Draft, rules: Buffer): void {
    const { sha256, ending } = signText([opening, rules, '}'], this.key.privateKey);
    this.stored.add(head, sha256, { headJson, opening, rules, ending: `${ending}\n` });

    // A waiver can come long after its wave, so the node may have failed, changed or passed again meanwhile.
    const { id, node, wave, issuedAtMs: atMs } = head;
    const failure = this.stored.failureAfter(node.id, { number: wave.number, endedAtMs: wave.endedAtMs ?? atMs });
    if (failure) this.stored.supersede(id, { ...failure, atMs });
    const present = this.uses.store.nodes.get(node.id);
    const swap = present && describeSwap(head.hardware, present.inventory);
    if (swap) this.stored.supersede(id, { atMs, reason: swap });

    const all = this.stored.find({ nodeId: node.id });
    const issued = all.find((one) => one.id === id);
    for (const other of all) {
      if (!issued || other === issued) continue;
      const [newer, older] = other.waveNumber > issued.waveNumber ? [other, issued] : [issued, other];
      if (replaces(newer, older))
        this.stored.supersede(older.id, { atMs, reason: `${newer.id} of wave ${newer.waveNumber} replaces it` });
    }
  }

  noticeSwap(nodeId: string, inventory: NodeInventory): void {
    for (const { id } of this.currentOf(nodeId)) {
      const hardware = this.stored.head(id)?.hardware;
      const reason = hardware && describeSwap(hardware, inventory);
      if (reason) this.stored.supersede(id, { atMs: this.uses.clock.nowMs(), reason });
    }
  }
}
