import type { CertificateHead } from '../shared/certificates/certificate.js';
import { type CertificateStanding, describeCertificate } from '../shared/certificates/describe-certificate.js';
import { simulatedMark } from './marks.js';
import { print, styled } from './terminal.js';

export function printCertificate(head: CertificateHead, standing?: CertificateStanding): void {
  print(styled('bold', `${head.node.name} passed ${head.plan}`), simulatedMark(head.simulated));
  const rows = describeCertificate(head, standing);
  const width = Math.max(...rows.map(([title]) => title.length));
  for (const [title, lines] of rows) {
    for (const [index, line] of lines.entries()) print(`  ${(index === 0 ? title : '').padEnd(width)}  ${line}`);
  }
}
