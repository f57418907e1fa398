/** What the commands have to work with. */

import type { ExtensionContext, OutputChannel } from "vscode";
import type { Target } from "../protocol";
import type { Review } from "../review/review";
import type { RunStore } from "../runs/store";
import type { Server } from "../server/server";
import type { Prompts } from "../ui/prompt";

export interface Parts {
  context: ExtensionContext;
  server: Server;
  runs: RunStore;
  review: Review;
  prompts: Prompts;
  output: OutputChannel;
}

/** By name, without `patchbay.ui.`: the language client registers the server's own `patchbay.` names. */
export type Commands = Record<string, (target?: Target) => unknown>;
