const { execFileSync } = require("node:child_process");
const { languages, Range, TextEdit } = require("vscode");

exports.activate = () =>
  languages.registerDocumentFormattingEditProvider("python", {
    provideDocumentFormattingEdits(document) {
      const text = execFileSync("ruff", ["format", "--isolated", "-"], { input: document.getText(), encoding: "utf8" });
      return [TextEdit.replace(new Range(0, 0, document.lineCount, 0), text)];
    },
  });
