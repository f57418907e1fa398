/** What is needed of the built-in Git extension. */

import { extensions, type Uri } from "vscode";

interface Repository {
  inputBox: { value: string };
  log(options: { maxEntries: number }): Promise<{ hash: string; message: string }[]>;
}

interface Git {
  enabled: boolean;
  getAPI(version: 1): { getRepository(uri: Uri): Repository | null };
}

export function repositoryOf(uri: Uri | undefined): Repository | undefined {
  const git = extensions.getExtension<Git>("vscode.git");
  return uri && git?.isActive && git.exports.enabled
    ? (git.exports.getAPI(1).getRepository(uri) ?? undefined)
    : undefined;
}
