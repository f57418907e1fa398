/** The inbox: conversations by what they need, then the earlier runs. A run has its notes, candidates, files and hunks. */

import {
  Disposable,
  EventEmitter,
  ThemeColor,
  ThemeIcon,
  TreeItem,
  TreeItemCollapsibleState,
  Uri,
  window,
} from "vscode";
import {
  awaitsReview,
  canChoose,
  canReopen,
  canUndo,
  isUndecided,
  type Candidate,
  type Hunk,
  type InboxEntry,
  type Run,
  type Status,
  type Target,
} from "../protocol";
import { whatIsLeft } from "../review/progress";
import { hunkSize, ignoredMark, pathsOf } from "../review/sides";
import { count, label } from "../ui/text";
import { candidateFacts, candidateName, facts, notes, openingWords, type Note } from "./describe";
import type { Inbox } from "./inbox";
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
const WAITING = new ThemeIcon("question", new ThemeColor("list.warningForeground"));
const TODO_ICONS = { pending: "circle-large-outline", in_progress: "play-circle", completed: "pass" };
const HUNK_ICONS = { pending: "circle-outline", applied: "check", rejected: "close", conflict: "git-merge" };

/** It is a Target, so a menu's command gets from it what a lens passes by hand. */
interface Row extends Target {
  item: TreeItem;
  children?: () => Row[];
}

export function inboxView(store: RunStore, inbox: Inbox): Disposable {
  const changes = new EventEmitter<void>();
  let drawn = "";

  function rows(): Row[] {
    const listed = inbox.entries.flatMap((entry) => {
      const run = store.get(entry.run);
      const whole = store.get(run?.parent ?? "") ?? run;
      return whole ? [runRow(whole, store, entry)] : [];
    });
    const earlier = store.list().filter((run) => !listed.some(({ id }) => id === run.id));
    const item = Object.assign(new TreeItem("Earlier runs", TreeItemCollapsibleState.Expanded), { id: "earlier" });
    const children = () => earlier.map((run) => runRow(run, store));
    return [...listed, ...(earlier.length ? [{ id: "", item, children }] : [])];
  }

  const view = window.createTreeView<Row>("patchbay.runs", {
    treeDataProvider: {
      onDidChangeTreeData: changes.event,
      getTreeItem: (row) => row.item,
      getChildren: (row) => (row ? (row.children?.() ?? []) : rows()),
    },
  });
  return Disposable.from(
    view,
    store.onDidChange(() => changes.fire()),
    inbox.onDidChange(() => {
      // A click that unfolds a row is lost while the view is drawn again.
      if (drawn === (drawn = JSON.stringify(inbox.entries))) return;
      const value = inbox.needy().length;
      view.badge = { value, tooltip: `${count(value, "conversation")} waiting for you` };
      changes.fire();
    }),
  );
}

function runRow(run: Run, store: RunStore, entry?: InboxEntry): Row {
  // Only the newest shows its parts, so that the other conversations stay in sight.
  const open =
    (awaitsReview(run) || run.status === "running") &&
    run === store.list().find((each) => awaitsReview(each) || each.status === "running");
  const iconPath = run.question ? WAITING : statusIcon(run.status);
  const parts = {
    iconPath,
    description: facts(run, entry?.state),
    contextValue: contextOf("run", run.status, {
      undecided: awaitsReview(run),
      undoable: canUndo(run),
      reopenable: canReopen(run),
      tried: run.tried,
    }),
  };
  const row = makeRow(
    { id: run.id, revision: run.revision },
    label(entry?.title ?? openingWords(run), 24),
    parts,
    "show",
  );
  const remarks: Note[] = [
    ...(run.question ? [{ icon: "question", text: run.question.text, command: "answer" }] : []),
    ...notes(run),
    ...run.todo.map(({ text, status }) => ({ icon: TODO_ICONS[status], text })),
  ];
  const children = () => [
    ...remarks.map(({ icon, text, command = "showReport" }) =>
      makeRow({ id: run.id }, label(text, 200), { iconPath: new ThemeIcon(icon), tooltip: text }, command),
    ),
    ...store.partsOf(run).map((part) => candidateRow(run, part)),
    ...pathsOf(run).map((path) => fileRow(run, path)),
  ];
  if (remarks.length + store.partsOf(run).length + run.files_changed.length) {
    row.item.collapsibleState = open ? TreeItemCollapsibleState.Expanded : TreeItemCollapsibleState.Collapsed;
  }
  // VS Code keeps a row's folding by its id; a new id lets a run unfold for review and fold after it.
  row.item.id = `${run.id} ${open} ${row.item.collapsibleState}`;
  row.item.tooltip = `${openingWords(run)}\n${facts(run)}`;
  return { ...row, children };
}

function candidateRow(whole: Run, part: Candidate): Row {
  const ready = new ThemeIcon(part.chosen ? "star-full" : "diff");
  const parts = {
    iconPath: part.status === "superseded" ? ready : statusIcon(part.status),
    description: candidateFacts(part),
    tooltip: `${candidateName(part)}\n${part.error ?? candidateFacts(part)}`,
    contextValue: canChoose(whole, part) && !part.chosen ? "candidate choosable" : "candidate",
  };
  return makeRow({ id: part.id }, label(part.name ?? part.backend), parts, "show");
}

function statusIcon(status: Status): ThemeIcon {
  const [icon, color] = ICONS[status];
  return new ThemeIcon(icon, color ? new ThemeColor(color) : undefined);
}

function fileRow(run: Run, path: string): Row {
  const hunks = run.hunks.filter((hunk) => hunk.path === path);
  const parts = {
    resourceUri: Uri.from({ scheme: "patchbay-file", path: `/${path}` }),
    iconPath: ThemeIcon.File,
    tooltip: path,
    description:
      ((awaitsReview(run) ? whatIsLeft(hunks) : undefined) ??
        (hunks[0] && hunks[0].kind !== "text" ? label(hunkSize(hunks[0])) : count(hunks.length, "hunk"))) +
      ignoredMark(run, path),
    contextValue: contextOf("file", "", decisionsOn(run, hunks)),
    collapsibleState: hunks.length > 1 ? TreeItemCollapsibleState.Collapsed : TreeItemCollapsibleState.None,
  };
  return {
    ...makeRow({ id: run.id, path, revision: run.revision }, path, parts, "show"),
    children: () => hunks.map((hunk) => hunkRow(run, hunk)),
  };
}

function hunkRow(run: Run, hunk: Hunk): Row {
  const parts = {
    iconPath: new ThemeIcon(HUNK_ICONS[hunk.state]),
    description: label(hunk.new_text || hunk.old_text),
    contextValue: contextOf("hunk", "", decisionsOn(run, [hunk])),
  };
  return makeRow(
    { id: run.id, path: hunk.path, hunk: hunk.id, revision: run.revision },
    `Line ${hunk.line}`,
    parts,
    "show",
  );
}

function decisionsOn(run: Run, hunks: Hunk[]): Record<string, boolean> {
  return {
    undecided: awaitsReview(run) && hunks.some(isUndecided),
    undoable: hunks.some(({ state }) => state === "applied"),
    reopenable: hunks.some((hunk) => canReopen(run, hunk)),
  };
}

/** The words by which package.json chooses a row's buttons. */
function contextOf(kind: string, status: string, traits: Record<string, boolean>): string {
  return [kind, status, ...Object.keys(traits).filter((name) => traits[name])].filter(Boolean).join(" ");
}

function makeRow(target: Target, title: string, parts: Partial<TreeItem>, command: string): Row {
  const item = Object.assign(new TreeItem(title), parts);
  item.command = { title, command: `patchbay.ui.${command}`, arguments: [target] };
  return { ...target, item };
}
