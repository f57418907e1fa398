/** Keys live in SecretStorage, and reach the server only as its environment. */

import type { SecretStorage } from "vscode";

export const KEYS = {
  ANTHROPIC_API_KEY: "Anthropic API key",
  GOOGLE_API_KEY: "Google Gemini API key",
  OPENAI_API_KEY: "OpenAI API key",
  OPENROUTER_API_KEY: "OpenRouter API key",
  CLAUDE_CODE_OAUTH_TOKEN: "Claude subscription token",
  AWS_BEARER_TOKEN_BEDROCK: "Amazon Bedrock API key",
};

export async function storedKeys(secrets: SecretStorage): Promise<Record<string, string>> {
  const found = await Promise.all(Object.keys(KEYS).map(async (name) => [name, await secrets.get(name)] as const));
  return Object.fromEntries(found.filter((entry): entry is [string, string] => Boolean(entry[1])));
}
