const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

exports.activate = (context) => {
  const command = workspace.getConfiguration("decisionlang").get("path");
  if (!command) return;
  const client = new LanguageClient("decisionlang", { command, args: ["lsp"] }, { documentSelector: ["dec"] });
  context.subscriptions.push(client);
  return client.start();
};
