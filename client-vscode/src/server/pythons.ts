/** Where a Python may be, or uv. An editor that was started from the Dock or the Start menu can have a bare PATH. */

import * as path from "node:path";

const NAMES = ["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"];
const ON_MACOS = ["/opt/homebrew/bin", "/usr/local/bin", "/Library/Frameworks/Python.framework/Versions/Current/bin"];

/** The likeliest first. Each has to be tried: the Store's stub, for one, only says how to install Python. */
export function pythonCandidates(platform: NodeJS.Platform, env: NodeJS.ProcessEnv): string[] {
  const { paths, folders, within } = searching(platform, env);
  if (platform === "win32") {
    const forUser = env.LOCALAPPDATA && paths.join(env.LOCALAPPDATA, "Programs/Python/Launcher");
    const launchers = [forUser, env.SystemRoot].filter((folder): folder is string => !!folder);
    const programs = NAMES.map((name) => `${name}.exe`);
    return [...within([...folders, ...launchers], ["py.exe"]), ...within(folders, programs)];
  }
  if (platform !== "darwin") return within(folders, NAMES);
  // Apple's own is too old, and without Xcode it opens a dialog.
  return within([...folders, ...ON_MACOS], NAMES).filter((program) => program !== "/usr/bin/python3");
}

/** With the folders that its own installer, cargo and Homebrew use. */
export function uvCandidates(platform: NodeJS.Platform, env: NodeJS.ProcessEnv): string[] {
  const { paths, folders, within } = searching(platform, env);
  const home = platform === "win32" ? env.USERPROFILE : env.HOME;
  const own = home ? [".local/bin", ".cargo/bin"].map((folder) => paths.join(home, folder)) : [];
  return within(
    [...folders, ...own, ...(platform === "darwin" ? ON_MACOS : [])],
    [platform === "win32" ? "uv.exe" : "uv"],
  );
}

function searching(platform: NodeJS.Platform, env: NodeJS.ProcessEnv) {
  const paths = platform === "win32" ? path.win32 : path.posix;
  // A relative entry would find a program in the project.
  const folders = (env.PATH ?? "").split(paths.delimiter).filter((folder) => paths.isAbsolute(folder));
  const within = (places: string[], names: string[]) =>
    names.flatMap((name) => [...new Set(places)].map((folder) => paths.join(folder, name)));
  return { paths, folders, within };
}
