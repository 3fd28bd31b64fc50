// Compiles the source and tests into dist/, bundles the dashboard into dist/web, and generates the proto's types.
// `npm run lint` checks types.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { gzipSync } from 'node:zlib';

async function compile() {
  const [status] = await once(
    spawn('node_modules/.bin/tsc', ['-p', 'tsconfig.build.json'], { stdio: 'inherit' }),
    'exit',
  );
  if (status !== 0) process.exit(status ?? 1);
  chmodSync('dist/cli/main.js', 0o755);
}

async function bundle() {
  const { build } = await import('vite');
  await build({
    root: 'collector/web',
    configFile: false,
    logLevel: 'warn',
    build: {
      outDir: resolve('dist/web'),
      emptyOutDir: false,
      reportCompressedSize: false,
      modulePreload: false,
      rolldownOptions: { checks: { pluginTimings: false } },
    },
  });
  // The collector sends these copies to browsers that accept gzip.
  for (const name of ['index.html', ...readdirSync('dist/web/assets').map((asset) => `assets/${asset}`)])
    writeFileSync(`dist/web/${name}.gz`, gzipSync(readFileSync(`dist/web/${name}`), { level: 9 }));
}

if (!existsSync('node_modules/.bin/tsc')) {
  console.error('The build needs the development dependencies. Run npm ci --include=dev first.');
  process.exit(2);
}
rmSync('dist', { recursive: true, force: true });
// Reports carry these style sheets inside them.
for (const path of ['collector/ui/styles', 'collector/reports/html/report.css'])
  cpSync(path, `dist/${path}`, { recursive: true });
await Promise.all([compile(), bundle(), import('./generate-proto-types.mjs')]);
