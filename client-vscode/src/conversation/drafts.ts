/** What the user has typed and not yet sent. The server keeps it, so it outlasts this window. */

import type { Server } from "../server/server";
import { report } from "../ui/notify";
import { here } from "../ui/place";
import { oneAtATime } from "../ui/timing";

export type Texts = Record<string, string>;

/** A conversation of undefined is the one that is not yet begun. */
export class Drafts {
  private readonly unsent = new Map<string | undefined, Texts>();

  constructor(private readonly server: Server) {}

  async of(conversation: string | undefined): Promise<Texts> {
    await this.send();
    return { ...(await this.server.call("drafts", placeOf(conversation))), ...this.unsent.get(conversation) };
  }

  /** An empty text removes it. */
  keep(conversation: string | undefined, name: string, text: string): void {
    this.unsent.set(conversation, { ...this.unsent.get(conversation), [name]: text });
    if (this.server.state === "running") this.send().catch(report);
  }

  private readonly send = oneAtATime(async () => {
    for (const [conversation, keep] of [...this.unsent]) {
      await this.server.call("drafts", { ...placeOf(conversation), keep });
      if (this.unsent.get(conversation) === keep) this.unsent.delete(conversation);
    }
  });
}

function placeOf(conversation: string | undefined): object {
  return conversation ? { conversation } : { uri: here()?.toString() };
}
