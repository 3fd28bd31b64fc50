import type { OutgoingHttpHeaders } from 'node:http';
import type { FastifyReply } from 'fastify';
import type { Logger } from '../../shared/logger.js';

/** Unlike a stream, this asks for a piece only once the socket has taken the last, so pieces may share one buffer. */
export async function sendInTurn(
  reply: FastifyReply,
  pieces: AsyncIterable<string | Buffer>,
  logger: Logger,
): Promise<void> {
  const { raw } = reply;
  try {
    for await (const piece of pieces) {
      if (!raw.headersSent) reply.hijack().raw.writeHead(200, reply.getHeaders() as OutgoingHttpHeaders);
      const failure = await new Promise((resolve) => raw.write(piece, resolve));
      if (failure) return;
    }
    if (raw.headersSent) raw.end();
    else await reply.send('');
  } catch (error) {
    if (!raw.headersSent) throw error;
    logger.error({ err: error }, 'a request failed');
    // A reader would take an answer that merely ends early for a whole one.
    raw.destroy();
  }
}
