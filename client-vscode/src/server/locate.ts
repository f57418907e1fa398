/** Find the server: the setting, then the extension's own environment, then PATH. */

import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { workspace } from "vscode";
import { Problem } from "../ui/notify";

export interface Found {
  program: string;
  source: "the patchbay.serverPath setting" | "the extension's own environment" | "PATH";
}

export function locate(own: string | undefined): Found | undefined {
  const setting = workspace.getConfiguration("patchbay").get("serverPath", "").trim();
  if (setting) return { program: configured(setting), source: "the patchbay.serverPath setting" };
  if (own) return { program: own, source: "the extension's own environment" };
  const program = onPath("patchbay");
  return program ? { program, source: "PATH" } : undefined;
}

/** A relative entry of PATH would find a program in the project, so it does not count. */
function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  return folders.map((folder) => path.join(folder, programName(name))).find(isProgram);
}

export function programName(name: string): string {
  return process.platform === "win32" ? `${name}.exe` : name;
}

export function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

function configured(setting: string): string {
  const folder = workspace.workspaceFolders?.[0]?.uri.fsPath ?? homedir();
  const expanded = setting.replace(/^~(?=[\\/])/, () => homedir()).replace("${workspaceFolder}", () => folder);
  const program = /[\\/]/.test(expanded) ? path.resolve(folder, expanded) : onPath(expanded);
  if (program && isProgram(program)) return program;
  throw new Problem(`patchbay.serverPath is ${setting}, which is not a program. Correct it or clear it.`, {
    "Open Settings": ["workbench.action.openSettings", "patchbay.serverPath"],
  });
}
