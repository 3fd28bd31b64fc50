import { isIP } from 'node:net';
import type { CheckContext, NodeContext } from '../../../agent/checks/check-runner.js';
import { findTool, toolProgram } from '../../../agent/checks/find-tool.js';
import { NET_DEVICES, readAttribute } from '../../../agent/host/files.js';
import { withLowerLinks } from '../../../agent/host/interfaces.js';
import type { Command } from '../../../agent/host/processes.js';
import { AirworthyError, messageOf } from '../../../shared/errors.js';
import { asArray, asObject, asText, parseJson } from '../../../shared/parsing/find-json.js';
import { splitAddress } from '../../../shared/wire/join-token.js';
import { expectFlaps } from '../../ethernet/nics.js';
import { dataFolderOf, ownName } from '../scratch.js';

const IP_DEADLINE_MS = 30_000;
const INFINIBAND_LINK_TYPE = '32';

// Each script takes the path of ip, the link, and a folder. A link loses its routes and IPv6 addresses when it goes down.
const BRING_UP = `
bring_up() {
  "$1" link set dev "$2" up || return
  "$1" -6 address restore <"$3/addresses"
  "$1" -4 route restore <"$3/routes4"
  "$1" -6 route restore <"$3/routes6"
  rm -r "$3"
} >/dev/null 2>&1`;

// The agent's death reaches this script as SIGTERM, so it brings the link up whether or not the agent is there.
const CYCLE = `${BRING_UP}
"$1" -6 address save dev "$2" >"$3/addresses"
"$1" -4 route save table all dev "$2" >"$3/routes4" || exit
"$1" -6 route save table all dev "$2" >"$3/routes6"
trap 'trap "" HUP INT TERM PIPE; bring_up "$@"; exit' HUP INT TERM PIPE
"$1" link set dev "$2" down || { bring_up "$@"; exit 1; }
sleep "$4" &
wait
bring_up "$@"`;

/** While a link's folder is there, the link may be down. */
function notesFolder(node: NodeContext): string {
  return `${dataFolderOf(node)}/airworthy-links-${ownName(node)}`;
}

async function scriptCommand(node: NodeContext, script: string, link: string, ...more: string[]): Promise<Command> {
  const ip = (await findTool(node, 'ip')) ?? toolProgram(node, 'ip');
  return { program: 'sh', args: ['-c', script, 'airworthy-link', ip, link, `${notesFolder(node)}/${link}`, ...more] };
}

/** Brings up the links that a script left down because it was killed outright, as when a whole control group is. */
export async function restoreLinks(node: NodeContext): Promise<void> {
  const { files, processes } = node.host;
  const links = await files.list(notesFolder(node));
  if (!links) return;
  for (const link of links.filter((name) => node.settings.storage.failover.links.includes(name))) {
    const command = await scriptCommand(node, `${BRING_UP}\nbring_up "$@"`, link);
    const { exitCode } = await processes.start(command, { deadlineMs: IP_DEADLINE_MS }).outcome;
    if (exitCode !== 0)
      throw new AirworthyError('unavailable', `${link} could not be brought up again: run ip link set ${link} up`);
  }
  await files.remove(notesFolder(node));
}

/** Takes the link down for that long, and brings it up again. */
export async function cycleLink(context: CheckContext<unknown>, link: string, seconds: number): Promise<void> {
  await expectFlaps(context, link);
  await context.host.files.makeFolder(`${notesFolder(context)}/${link}`);
  try {
    const command = await scriptCommand(context, CYCLE, link, String(seconds));
    const { exitCode, stderr } = await context.run(command, { deadlineMs: seconds * 1000 + IP_DEADLINE_MS });
    if (exitCode !== 0) throw new AirworthyError('unavailable', `${link} could not be cycled: ${stderr.trim()}`);
  } finally {
    await restoreLinks(context);
  }
}

async function askIp(context: CheckContext<unknown>, ...args: string[]): Promise<Record<string, unknown>[]> {
  const { exitCode, stdout, stderr } = await context.run(
    { program: 'ip', args: ['-json', ...args] },
    { deadlineMs: IP_DEADLINE_MS },
  );
  if (exitCode !== 0) throw new AirworthyError('unavailable', `ip ${args.join(' ')} failed: ${stderr.trim()}`);
  return asArray(parseJson(stdout)).map(asObject);
}

async function addressesOf({ host }: NodeContext, name: string | undefined): Promise<string[]> {
  if (!name) return [];
  return isIP(name) ? [name] : host.network.resolve(name, { timeoutMs: IP_DEADLINE_MS });
}

/** The name of a machine that is gone may no longer resolve, so one that does is enough. */
async function collectorAddresses(context: NodeContext): Promise<string[]> {
  const names = [context.settings.collector ?? []].flat().map((one) => splitAddress(one).host);
  const answers = await Promise.allSettled(names.map((name) => addressesOf(context, name)));
  const [first] = answers;
  if (first?.status === 'rejected' && answers.every(({ status }) => status === 'rejected')) throw first.reason;
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
}

/** The links that the agent depends on, each with the reason. */
async function ownLinks(context: CheckContext<unknown>): Promise<Map<string, string>> {
  const { step, host } = context;
  const uses: [link: unknown, reason: string][] = [];
  for (const family of ['-4', '-6']) {
    for (const route of await askIp(context, family, 'route', 'show', 'default')) {
      for (const { dev } of [route, ...asArray(route.nexthops).map(asObject)])
        uses.push([dev, 'it carries the default route']);
    }
  }
  const own = await addressesOf(context, step.members[step.rank]?.address);
  for (const { ifname, addr_info } of await askIp(context, 'address', 'show')) {
    if (asArray(addr_info).some((info) => own.includes(asText(asObject(info).local) ?? '')))
      uses.push([ifname, "it holds the node's address"]);
  }
  for (const address of await collectorAddresses(context)) {
    for (const { dev } of await askIp(context, 'route', 'get', address))
      uses.push([dev, 'the agent reaches its collector through it']);
  }
  const reasons = new Map<string, string>();
  for (const [link, reason] of uses) {
    for (const name of typeof link === 'string' ? await withLowerLinks(host.files, link) : [])
      reasons.set(name, reason);
  }
  return reasons;
}

/** Why one of these links must not be taken down. Whatever cannot be ruled out counts as a reason. */
export async function refuseLinks(
  context: CheckContext<unknown>,
  links: readonly string[],
): Promise<string | undefined> {
  if (links.length === 0) return undefined;
  if (!context.host.processes.isRoot) return 'Only root can take a link down.';
  const own = await ownLinks(context).catch(messageOf);
  if (typeof own === 'string') return `No link is taken down while the agent's own is not known: ${own}`;
  for (const link of links) {
    const read = (file: string): Promise<string | undefined> =>
      readAttribute(context.host.files, `${NET_DEVICES}/${link}/${file}`);
    const isIpoib = (await read('type')) === INFINIBAND_LINK_TYPE;
    const reason =
      own.get(link) ??
      ((await read('carrier')) === '1' ? undefined : 'it is not up') ??
      (isIpoib ? 'that would not stop InfiniBand traffic; use a hook that disables its switch port' : undefined);
    if (reason) return `${link} is not taken down: ${reason}.`;
  }
  return undefined;
}
