/** Where Debian, Red Hat and SUSE keep the certificates of trusted authorities. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
];

/** The files that may hold the authorities of a site's own services. Node alone trusts only those that it was built with. */
export function authorityFiles({ SSL_CERT_FILE, NODE_EXTRA_CA_CERTS }: Record<string, string | undefined>): string[] {
  return [...SYSTEM_BUNDLES, SSL_CERT_FILE, NODE_EXTRA_CA_CERTS].flatMap((path) => path || []);
}

/** The codes of Node's errors for a certificate from an authority that is not trusted. */
export const UNKNOWN_AUTHORITY = /^(?:UNABLE_TO_(?:VERIFY_LEAF|GET_ISSUER)|(?:DEPTH_ZERO_)?SELF_SIGNED)/;
