/** Keys live in SecretStorage, and reach the server only as its environment. */

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, watch } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import * as path from "node:path";
import { Disposable, EventEmitter, type ExtensionContext, type SecretStorage } from "vscode";

export const KEYS = {
  ANTHROPIC_API_KEY: "Anthropic API key",
  GOOGLE_API_KEY: "Google Gemini API key",
  OPENAI_API_KEY: "OpenAI API key",
  OPENROUTER_API_KEY: "OpenRouter API key",
  CLAUDE_CODE_OAUTH_TOKEN: "Claude subscription token",
  AWS_BEARER_TOKEN_BEDROCK: "Amazon Bedrock API key",
};

/** In a browser, each window keeps its own copy of the secrets. So a key that is given up also leaves a mark on disk. */
export class Keys {
  private readonly changes = new EventEmitter<void>();
  /** In this window or in another. */
  readonly onDidChange = this.changes.event;
  private readonly secrets: SecretStorage;
  private readonly marks: string;

  constructor({ secrets, globalStorageUri, subscriptions }: ExtensionContext) {
    this.secrets = secrets;
    this.marks = path.join(globalStorageUri.fsPath, "withdrawn-keys");
    mkdirSync(this.marks, { recursive: true });
    const watcher = watch(this.marks, () => this.changes.fire());
    subscriptions.push(
      secrets.onDidChange(() => this.changes.fire()),
      new Disposable(() => watcher.close()),
    );
  }

  async read(): Promise<Record<string, string>> {
    const found: Record<string, string> = {};
    for (const name of Object.keys(KEYS)) {
      const key = await this.secrets.get(name);
      if (key && !existsSync(this.markOf(name, key))) found[name] = key;
    }
    return found;
  }

  /** An empty one is removed. */
  async write(name: string, key: string): Promise<void> {
    const old = await this.secrets.get(name);
    await rm(this.markOf(name, key), { force: true });
    await (key ? this.secrets.store(name, key) : this.secrets.delete(name));
    if (old && old !== key) await writeFile(this.markOf(name, old), "");
  }

  private markOf(name: string, key: string): string {
    return path.join(
      this.marks,
      createHash("sha256")
        .update(name + key)
        .digest("hex")
        .slice(0, 12),
    );
  }
}
