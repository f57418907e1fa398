/** The extension's own Python environment, which holds the wheel that it ships. */

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import * as path from "node:path";
import { ProgressLocation, window, type ExtensionContext, type LogOutputChannel } from "vscode";
import { Problem, type Buttons } from "../ui/notify";
import { isProgram, programName } from "./locate";
import { pythonCandidates, uvCandidates } from "./pythons";

type Command = [program: string, ...args: string[]];

const COMPLETE = "complete";
const RETRY: Buttons = { Retry: ["patchbay.ui.install"] };

/** Each installation has a folder of its own, named after its wheel, so that two windows never write in one. */
export class Environment {
  private readonly home: string;

  constructor(
    private readonly context: ExtensionContext,
    private readonly log: LogOutputChannel,
  ) {
    this.home = path.join(context.globalStorageUri.fsPath, "server");
  }

  /** The server, if this version of it is installed and its Python is still there. */
  program(): string | undefined {
    const { prefix } = this.wheel();
    const whole = (folder: string) => existsSync(path.join(folder, COMPLETE)) && isProgram(script(folder, "python"));
    const folder = this.folders().find((each) => path.basename(each).startsWith(prefix) && whole(each));
    return folder && script(folder, "patchbay");
  }

  /** False if the user cancelled. */
  async install(): Promise<boolean> {
    const { file, prefix } = this.wheel();
    await mkdir(this.home, { recursive: true });
    const folder = await mkdtemp(path.join(this.home, prefix));
    const abort = new AbortController();
    const options = { location: ProgressLocation.Notification, title: "Installing Patchbay", cancellable: true };
    try {
      await window.withProgress(options, async (progress, token) => {
        token.onCancellationRequested(() => abort.abort());
        progress.report({ message: "making its Python environment" });
        const [create, fill] = await this.steps(folder, file, abort.signal);
        await this.run(create, abort.signal);
        progress.report({ message: "fetching its libraries" });
        await this.run(fill, abort.signal);
      });
      await writeFile(path.join(folder, COMPLETE), "");
    } catch (error) {
      await remove(folder);
      if (abort.signal.aborted) return false;
      throw error;
    }
    await Promise.all(
      this.folders()
        .filter((each) => !path.basename(each).startsWith(prefix))
        .map(remove),
    );
    return true;
  }

  private wheel(): { file: string; prefix: string } {
    const folder = this.context.asAbsolutePath("dist");
    const name = readdirSync(folder).find((each) => each.endsWith(".whl"));
    if (!name) throw new Problem("This build of the extension holds no server. Set patchbay.serverPath.");
    const file = path.join(folder, name);
    return { file, prefix: `${createHash("sha256").update(readFileSync(file)).digest("hex").slice(0, 8)}-` };
  }

  private folders(): string[] {
    return existsSync(this.home) ? readdirSync(this.home).map((name) => path.join(this.home, name)) : [];
  }

  /** The user's Python comes first, as its pip knows their package index. uv fetches a Python if need be. */
  private async steps(folder: string, wheel: string, signal: AbortSignal): Promise<[Command, Command]> {
    const own = script(folder, "python");
    const probe = ["-I", "-c", "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))"];
    const python = await this.firstThatRuns(pythonCandidates(process.platform, process.env), probe, signal);
    // Most of the SDKs' modules are never imported, and compiling them would double the wait.
    const pip = ["-m", "pip", "install", "--quiet", "--no-input", "--no-compile", "--disable-pip-version-check"];
    if (python)
      return [
        [python, "-I", "-m", "venv", folder],
        [own, "-I", ...pip, wheel],
      ];
    const uv = await this.firstThatRuns(uvCandidates(process.platform, process.env), ["--version"], signal);
    if (uv) {
      return [
        [uv, "venv", "--quiet", "--no-project", "--python", ">=3.11", folder],
        [uv, "pip", "install", "--quiet", "--python", own, wheel],
      ];
    }
    throw new Problem(
      "Patchbay needs uv, or Python 3.11 or later with its venv module (python3-venv on Debian and Ubuntu). " +
        "Install either, then try again.",
      RETRY,
    );
  }

  /** They are started without a look, as Node cannot see whether one from the Microsoft Store is a file. */
  private async firstThatRuns(programs: string[], args: string[], signal: AbortSignal): Promise<string | undefined> {
    for (const program of programs) {
      const serves = await new Promise((resolve) => {
        execFile(program, args, { cwd: this.home, signal }, (error) => resolve(!error));
      }).catch(() => false);
      if (serves) return program;
    }
    return undefined;
  }

  /** Outside the project, so that none of the project's modules or settings count. */
  private run([program, ...args]: Command, signal: AbortSignal): Promise<void> {
    this.log.info([program, ...args].join(" "));
    return new Promise((resolve, reject) => {
      execFile(program, args, { cwd: this.home, signal, maxBuffer: 2 ** 26 }, (error, stdout, stderr) => {
        this.log.info(stdout + stderr);
        if (!error) return resolve();
        // When pip cannot reach its index, its last line says only that there is no such library.
        const lines = stderr.trim().split("\n");
        const cause =
          [lines.filter((line) => line.includes("Retrying")).at(-1), lines.at(-1)].join(" ").trim() || error.message;
        const buttons: Buttons = { ...RETRY, "Show Log": ["patchbay.ui.showServerLog"] };
        reject(new Problem(`Patchbay could not be installed: ${cause}`, buttons));
      });
    });
  }
}

function script(folder: string, name: string): string {
  return path.join(folder, process.platform === "win32" ? "Scripts" : "bin", programName(name));
}

/** What cannot be removed now, being in use, goes with the next version. */
function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 }).catch(() => undefined);
}
