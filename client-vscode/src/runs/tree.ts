/** The Runs view: each run, and under it its notes, its race's candidates, its files and their hunks. */

import { ThemeColor, ThemeIcon, TreeItem, TreeItemCollapsibleState, Uri, type TreeDataProvider } from "vscode";
import { awaitsReview, isUndecided, type Brief, type Hunk, type Run, type Status, type Target } from "../protocol";
import { count, label } from "../ui/text";
import { facts, notes } from "./describe";
import type { RunStore } from "./store";

const ICONS: Record<Status, [icon: string, color?: string]> = {
  running: ["loading~spin"],
  proposed: ["diff", "charts.blue"],
  applied: ["check", "charts.green"],
  rejected: ["close"],
  conflict: ["git-merge", "list.warningForeground"],
  superseded: ["arrow-up"],
  no_change: ["dash"],
  answered: ["comment"],
  failed: ["error", "list.errorForeground"],
  cancelled: ["circle-slash"],
  interrupted: ["debug-disconnect"],
  undone: ["discard"],
};
const HUNK_ICONS = { pending: "circle-outline", applied: "check", rejected: "close", conflict: "git-merge" };

/** It is a Target, so a menu's command gets from it what a lens passes by hand. */
interface Row extends Target {
  item: TreeItem;
  children?: () => Row[];
}

export function runsTree(store: RunStore): TreeDataProvider<Row> {
  return {
    onDidChangeTreeData: store.onDidChange,
    getTreeItem: (row) => row.item,
    getChildren: (row) => (row ? (row.children?.() ?? []) : store.list().map((run) => runRow(run, store))),
  };
}

function runRow(run: Run, store: RunStore): Row {
  const open = awaitsReview(run) || run.status === "running";
  const row = briefRow(run, label(run.prompt, 40), `run ${run.status}`);
  const children = () => [
    ...notes(run).map(({ icon, text }) =>
      makeRow({ id: run.id }, label(text, 200), { iconPath: new ThemeIcon(icon), tooltip: text }, "showReport"),
    ),
    ...run.candidates.map((brief) => {
      const candidate = store.get(brief.id) ?? brief;
      const choosable =
        awaitsReview(run) && !["running", "failed", "cancelled", "no_change"].includes(candidate.status);
      return briefRow(candidate, candidateName(candidate), choosable ? "candidate choosable" : "candidate");
    }),
    ...run.files_changed.map((path) => fileRow(run, path)),
  ];
  if (notes(run).length + run.candidates.length + run.files_changed.length) {
    row.item.collapsibleState = open ? TreeItemCollapsibleState.Expanded : TreeItemCollapsibleState.Collapsed;
  }
  // VS Code keeps a row's folding by its id; a new id lets a run unfold for review and fold after it.
  row.item.id = `${run.id} ${open} ${row.item.collapsibleState}`;
  row.item.tooltip = `${run.prompt}\n${facts(run)}`;
  return { ...row, children };
}

export function candidateName(run: Brief): string {
  return label(run.model ? `${run.backend}:${run.model}` : run.backend);
}

function briefRow(run: Brief, title: string, contextValue: string): Row {
  const [icon, color] = ICONS[run.status];
  const iconPath = new ThemeIcon(icon, color ? new ThemeColor(color) : undefined);
  return makeRow({ id: run.id }, title, { iconPath, description: facts(run), contextValue }, "show");
}

function fileRow(run: Run, path: string): Row {
  const hunks = run.hunks.filter((hunk) => hunk.path === path);
  const parts = {
    resourceUri: Uri.from({ scheme: "patchbay-file", path: `/${path}` }),
    iconPath: ThemeIcon.File,
    tooltip: path,
    description: count(hunks.length, "hunk"),
    contextValue: awaitsReview(run) && hunks.some(isUndecided) ? "file undecided" : "file",
    collapsibleState: hunks.length > 1 ? TreeItemCollapsibleState.Collapsed : TreeItemCollapsibleState.None,
  };
  return {
    ...makeRow({ id: run.id, path }, path, parts, "show"),
    children: () => hunks.map((hunk) => hunkRow(run, hunk)),
  };
}

function hunkRow(run: Run, hunk: Hunk): Row {
  const parts = {
    iconPath: new ThemeIcon(HUNK_ICONS[hunk.state]),
    description: label(hunk.new_text || hunk.old_text),
    contextValue: awaitsReview(run) && isUndecided(hunk) ? "hunk undecided" : "hunk",
  };
  return makeRow({ id: run.id, path: hunk.path, hunk: hunk.id }, `Line ${hunk.line}`, parts, "show");
}

function makeRow(target: Target, title: string, parts: Partial<TreeItem>, command: string): Row {
  const item = Object.assign(new TreeItem(title), parts);
  item.command = { title, command: `patchbay.ui.${command}`, arguments: [target] };
  return { ...target, item };
}
