// These installs get their dependencies from the registry that npm is set to use.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { variableOf } from '../../../cli/load-settings.js';
import { airworthy, projectRoot } from '../../support/cli.js';
import { assertShows, commandsOf } from '../../support/doc-commands.js';
import { eventually, freePort, requireProgram, temporaryFolder, testTools } from '../../support/environment.js';
import { startCollectorProcess, startProcess, startProgram } from '../../support/service-process.js';

const ADDON = 'build/Release/better_sqlite3.node';
const prebuilds = join(testTools, 'prebuilds');
const work = temporaryFolder();
const checkout = join(work, 'checkout');
const outside = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_|^NODE_TEST/.test(name)));

// Where no binary is kept, the install asks this server for one, and then compiles.
const emptyHostPort = await freePort();
const emptyHost = startProcess([
  '-e',
  `require('http').createServer((_, reply) => reply.writeHead(404).end()).listen(${emptyHostPort}, '127.0.0.1')`,
]);
after(() => emptyHost.kill());

function run(program, args, options = {}) {
  return execFileSync(program, args, { cwd: work, env: outside, encoding: 'utf8', stdio: 'pipe', ...options });
}

/**
 * better-sqlite3's install script takes a prebuilt binary where it finds one, and otherwise compiles for minutes. So it
 * is compiled once for each Node, by a real install, and kept where that script looks first.
 */
function prebuildFor(node, addonFolder) {
  const { version } = JSON.parse(readFileSync(join(addonFolder, 'package.json'), 'utf8'));
  const abi = run(node, ['-p', 'process.versions.modules']).trim();
  return join(prebuilds, `better-sqlite3-v${version}-node-v${abi}-linux-${process.arch}.tar.gz`);
}

function keepPrebuild(node, addonFolder) {
  const path = prebuildFor(node, addonFolder);
  if (existsSync(path)) return;
  mkdirSync(prebuilds, { recursive: true });
  run('tar', ['-czf', `${path}.new`, '-C', addonFolder, ADDON]);
  renameSync(`${path}.new`, path);
}

function environmentOf(node) {
  return {
    ...outside,
    PATH: `${dirname(node)}:${process.env.PATH}`,
    // The optimiser takes most of that compile's time, and nothing here is timed.
    CFLAGS: '-O0',
    CXXFLAGS: '-O0',
    npm_config_prefer_offline: 'true',
    npm_config_nodedir: dirname(dirname(node)),
    npm_config_better_sqlite3_local_prebuilds: prebuilds,
    npm_config_better_sqlite3_binary_host: `http://127.0.0.1:${emptyHostPort}`,
  };
}

async function assertWorks(command, packageFolder, env) {
  const flags = ['--nodes', '2', '--fault', 'pcie-x8@sim-002'];
  const wave = JSON.parse(run(command, ['demo', '--once', '--json', ...flags], { env }));
  assert.deepEqual(
    wave.nodes.map(({ verdict }) => verdict),
    ['pass', 'fail'],
  );

  const url = `http://127.0.0.1:${await freePort()}`;
  const demo = startProgram(command, ['demo', '--http', new URL(url).host, ...flags], { env, cwd: work });
  try {
    await eventually('the dashboard', () => !demo.isRunning() || demo.stderr.includes(url));
    const page = await (await fetch(url)).text();
    const assets = [...page.matchAll(/(?:src|href)="([^"]+\.(?:js|css))"/g)].map(([, path]) => new URL(path, url));
    assert.ok(assets.length > 0, page);
    for (const asset of assets) assert.match((await fetch(asset)).headers.get('content-type'), /javascript|css/);
  } finally {
    await demo.kill('SIGTERM');
  }

  const { programsFolder } = await import(join(packageFolder, 'dist/subsystems/gpu/workloads/workload-command.js'));
  const programsIn = (folder) => readdirSync(folder).filter((name) => name.endsWith('.py'));
  assert.deepEqual(programsIn(programsFolder), programsIn(join(projectRoot, 'agent/workloads')));
}

before(() => {
  const files = run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: projectRoot });
  for (const path of files.split('\0').filter((one) => one && existsSync(join(projectRoot, one))))
    cpSync(join(projectRoot, path), join(checkout, path));
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@localhost'];
  for (const args of [['init'], ['add', '.'], [...author, 'commit', '-m', 'test']]) run('git', args, { cwd: checkout });
  symlinkSync(join(projectRoot, 'node_modules'), join(checkout, 'node_modules'));
  run('npm', ['pack', '--pack-destination', work], { cwd: checkout });
  keepPrebuild(process.execPath, join(projectRoot, 'node_modules/better-sqlite3'));
});

for (const node of [process.execPath, requireProgram('node', 'node')]) {
  describe(`on Node ${run(node, ['--version']).trim()}`, () => {
    const env = environmentOf(node);

    test('the packed package installs and runs', async () => {
      const prefix = temporaryFolder();
      const archive = readdirSync(work).find((name) => name.endsWith('.tgz'));
      run('npm', ['install', '--global', '--prefix', prefix, join(work, archive)], { env });
      const installed = join(prefix, 'lib/node_modules/airworthy');
      keepPrebuild(node, join(installed, 'node_modules/better-sqlite3'));
      await assertWorks(join(prefix, 'bin/airworthy'), installed, env);
    });

    test('a git URL installs and runs', async () => {
      const prefix = temporaryFolder();
      const install = (...flags) =>
        run('npm', ['install', ...flags, '--prefix', prefix, `git+file://${checkout}`], { env });
      // Each Node tries one kind of install, since both take long.
      if (node === process.execPath) {
        install('--global');
        await assertWorks(join(prefix, 'bin/airworthy'), join(prefix, 'lib/node_modules/airworthy'), env);
      } else {
        install();
        await assertWorks(join(prefix, 'node_modules/.bin/airworthy'), join(prefix, 'node_modules/airworthy'), env);
      }
    });
  });
}

/** A root with a shell, a few utilities, glibc and libstdc++, and no other library. It gives a way to run a line there. */
function createBareRoot(root) {
  const programs = 'sh ln mkdir chown sed uname getconf sort head dirname readlink tr'.split(' ');
  const paths = programs.map((name) => `/usr/bin/${name}`);
  const libraries = run('ldd', [...paths, process.execPath]).match(/\/\S+(?= \(0x)/g);
  const glibc = dirname(libraries.find((path) => path.endsWith('/libc.so.6')));
  const rest = ['libdl.so.2', 'libpthread.so.0', 'librt.so.1'].map((name) => join(glibc, name));
  for (const folder of ['bin', 'dev', 'proc', 'tmp', 'usr/local/bin'])
    mkdirSync(join(root, folder), { recursive: true });
  const files = new Set([...paths, ...rest, ...libraries.filter((path) => !path.includes('libatomic'))]);
  run('cp', ['--parents', '--dereference', ...files, root]);
  symlinkSync('/usr/bin/sh', join(root, 'bin/sh'));
  run('mknod', [join(root, 'dev/null'), 'c', '1', '3']);
  const isolation = ['--pid', '--fork', '--mount-proc', `--root=${root}`];
  return (line) =>
    run(requireProgram('unshare'), [...isolation, 'sh', '-c', line], { env: { PATH: '/usr/local/bin:/usr/bin' } });
}

test("the Containerfile's commands build with the Node that it names, and the result runs on a bare system", () => {
  const text = readFileSync(join(projectRoot, 'deploy/container/Containerfile'), 'utf8').replaceAll('\\\n', '');
  const node = requireProgram('node', 'node');
  assert.equal(run(node, ['--version']).match(/\d+/)[0], /^ARG BUILD_IMAGE=node:(\d+)/m.exec(text)[1]);
  const [build, final] = text
    .split(/^FROM /m)
    .slice(1)
    .map((stage) => [...stage.matchAll(/^RUN (.*)/gm)].map(([, command]) => command));
  const [source, opt, root] = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
  run('git', ['clone', checkout, source]);
  for (const command of build)
    run('unshare', ['--mount', 'sh', '-ec', `mount --bind ${opt} /opt; ${command}`], {
      cwd: source,
      env: environmentOf(node),
    });

  const inside = createBareRoot(root);
  const [, from, to] = /^COPY --from=build \/opt\/(\S+) (\S+)/m.exec(text);
  mkdirSync(dirname(join(root, to)));
  renameSync(join(opt, from), join(root, to));
  for (const command of final) inside(command);
  const [entry] = JSON.parse(/^ENTRYPOINT (.*)/m.exec(text)[1]);
  const { verdicts } = JSON.parse(inside(`${entry} demo --once --json --nodes 2 --fault pcie-x8@sim-002`));
  assert.deepEqual([verdicts.pass, verdicts.fail], [1, 1]);
});

describe('the bundle', () => {
  const bundle = join(work, 'un packed');
  const bare = { PATH: join(work, 'bare-path') };
  const install = (...args) => spawnSync(join(bundle, 'install.sh'), args, { env: bare, encoding: 'utf8' });
  const make = (node, ...args) =>
    spawnSync(node, ['dist/scripts/bundle/main.js', ...args], { cwd: checkout, env: outside, encoding: 'utf8' });

  before(() => {
    const { status, stderr } = make(process.execPath, '--out', join(work, 'bundle.tar.gz'));
    assert.equal(status, 0, stderr);
    for (const folder of [bundle, bare.PATH]) mkdirSync(folder);
    run('tar', ['-xzf', 'bundle.tar.gz', '-C', bundle, '--strip-components=1']);
    for (const name of readdirSync('/usr/bin').filter((one) => !/node|np[mx]|gcc|g\+\+|^cc$|^make$|python/.test(one)))
      symlinkSync(join('/usr/bin', name), join(bare.PATH, name));
  });

  test('runs with no Node, npm or compiler on the PATH', () =>
    assertWorks(join(bundle, 'bin/airworthy'), bundle, bare));

  test('installs both services into a root, joins, and upgrades without a token', async () => {
    const [root, dataDir] = [temporaryFolder(), temporaryFolder()];
    const collector = await startCollectorProcess({ dataDir });
    const isEnabled = (role) =>
      readdirSync(join(root, 'etc/systemd/system'), { recursive: true }).includes(
        `multi-user.target.wants/airworthy-${role}.service`,
      );
    try {
      assert.match(install('agent', '--root', root).stderr, /give --join TOKEN/);
      assert.match(install('agent', '--root', root, '--join', '-').stderr, /no token came/);
      const wrong = collector.joinToken.replace(/^aw1\.\w{4}/, 'aw1.zzzz');
      assert.match(install('agent', '--root', root, '--join', wrong).stderr, /has not joined: .*not known/);
      assert.equal(isEnabled('agent'), false);
      for (const args of [
        ['agent', '--join', collector.joinToken],
        ['agent'],
        ['collector', '--grpc', '0.0.0.0:9471', '--advertise', '10.0.0.1:9471'],
      ]) {
        const { status, stdout, stderr } = install(...args, '--root', root);
        assert.deepEqual([status, isEnabled(args[0])], [0, true], stderr);
        const inGuide = commandsOf('docs/guide/deploy.md')[0];
        if (args[0] === 'collector') {
          assert.ok(`airworthy-*/install.sh ${args.join(' ')}`.startsWith(inGuide.line));
          assertShows(inGuide.shown, stdout);
        }
      }
      assert.match(readFileSync(join(root, 'etc/passwd'), 'utf8'), /^airworthy:/);
      assert.deepEqual(readdirSync(join(root, 'etc/airworthy')), ['collector.env']);
      assert.equal(
        readFileSync(join(root, 'etc/airworthy/collector.env'), 'utf8'),
        `${variableOf(['grpc', 'listen'])}=0.0.0.0:9471\n${variableOf(['grpc', 'advertise'])}=10.0.0.1:9471\n`,
      );

      const flags = ['agent', '--data-dir', join(root, 'var/lib/airworthy/agent')];
      const agent = startProgram(join(root, 'usr/local/bin/airworthy'), flags, { env: bare });
      const nodes = async () => (await airworthy(['nodes', '--json', '--data-dir', dataDir])).json().nodes;
      await eventually('the installed agent', async () => (await nodes())[0].connected);
      assert.equal((await nodes()).length, 1);
      await agent.kill('SIGTERM');

      const atBoot = ['agent', '--root', root, '--at-boot', '--join', '-'];
      assert.equal(
        spawnSync(join(bundle, 'install.sh'), atBoot, { env: bare, input: `${collector.joinToken}\n` }).status,
        0,
      );
      const kept = join(root, 'etc/airworthy/agent.env');
      assert.deepEqual(
        [readFileSync(kept, 'utf8'), statSync(kept).mode & 0o777],
        [`AIRWORTHY_JOIN=${collector.joinToken}\n`, 0o600],
      );
    } finally {
      await collector.kill();
    }
  });

  test('carries libatomic for a Node that needs it, and refuses a Node that needs another library of the system', () => {
    const nodeNeeding = (library) => {
      const node = join(temporaryFolder(), 'bin/node');
      cpSync(process.execPath, node);
      run(requireProgram('patchelf'), ['--add-needed', library, node]);
      return node;
    };
    assert.match(make(nodeNeeding('libz.so.1')).stderr, /needs libz\.so\.1, which nodes may lack/);
    const root = temporaryFolder();
    const { status, stderr } = make(nodeNeeding('libatomic.so.1'), '--out', join(root, 'bundle.tar.gz'));
    assert.equal(status, 0, stderr);
    const inside = createBareRoot(root);
    run('tar', ['-xzf', 'bundle.tar.gz'], { cwd: root });
    assert.throws(() => inside('/airworthy-*/node/node --version'), /libatomic\.so\.1: cannot open/);
    assert.match(
      inside('/airworthy-*/install.sh check && /airworthy-*/bin/airworthy --version'),
      /can run.*\n\d+\.\d+/,
    );
  });

  test('states the glibc that its binaries need, and is refused where that is missing', () => {
    const needs = readFileSync(join(bundle, 'NEEDS'), 'utf8');
    const symbols = run(
      'sh',
      ['-c', 'objdump -T node/node $(find . -name "*.node") | grep -o "GLIBC_[0-9.]*" | sort -V | tail -n 1'],
      { cwd: bundle },
    );
    assert.ok(needs.includes(`glibc=${symbols.replace('GLIBC_', '')}`), `${needs} against ${symbols}`);
    assert.match(make(process.execPath, '--glibc', '2.9').stderr, /needs glibc .* newer than 2\.9/);
    assert.match(make(process.execPath, '--glibcxx', '3.4.9').stderr, /needs glibcxx .* newer than 3\.4\.9/);
    writeFileSync(join(bundle, 'NEEDS'), needs.replace(/glibc=.*/, 'glibc=2.100'));
    assert.match(install('check').stderr, /needs glibc 2\.100, and this machine has/);
    writeFileSync(join(bundle, 'NEEDS'), needs);
  });
});
