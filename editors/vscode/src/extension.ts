import * as vscode from "vscode";
import { generateApiDoc, runAction } from "./actions";
import { Problems } from "./analysis";
import { Completions } from "./completion";
import { problems, selection } from "./context";
import { editable } from "./documents";
import { serveFiles } from "./files";
import { Log } from "./log";
import { aloud } from "./notices";
import { Previews } from "./previews";
import { Refactorings } from "./refactor";
import { Server } from "./server";
import { section, settings } from "./settings";
import { Sidebar } from "./sidebar";
import { StatusItem } from "./status";

export function activate(context: vscode.ExtensionContext): void {
  const log = new Log();
  const server = new Server(context, log);
  const { client } = server;
  const status = new StatusItem(client, log);
  const previews = new Previews();
  const completions = new Completions(client, status);
  const analysis = new Problems(client, log);
  const refactorings = new Refactorings(client, previews);
  const sidebar = new Sidebar(context, client, previews);
  serveFiles(client);

  const commands: Record<string, (...args: unknown[]) => unknown> = {
    openChat: () => sidebar.attach(),
    newChat: () => sidebar.show(),
    showHistory: () => sidebar.showHistory(),
    addSelection: () => sidebar.attach(selection()),
    addProblems: () => sidebar.attach(problems()),
    complete: () => vscode.commands.executeCommand("editor.action.inlineSuggest.trigger"),
    chooseCompletionModel: () => completions.chooseModel(),
    analyzeFile: () => analysis.analyzeFile(),
    analyzeProject: () => analysis.analyzeProject(),
    clearProblems: analysis.clear.bind(analysis),
    refactor: (instruction, range) =>
      refactorings.suggest(
        typeof instruction === "string" ? instruction : undefined,
        range instanceof vscode.Range ? range : undefined,
      ),
    rewrite: () => refactorings.rewrite(),
    applyRefactoring: () => refactorings.decide?.(true),
    discardRefactoring: () => refactorings.decide?.(false),
    generateApiDoc: () => generateApiDoc(client),
    runAction: () => runAction(client),
    openConsole: () => server.openConsole(),
    setToken: () => server.askForToken(),
    reconnect: client.restart.bind(client),
    showMenu: () => status.showMenu(),
    showLog() {
      log.channel.show();
    },
  };

  context.subscriptions.push(
    new vscode.Disposable(client.close.bind(client)),
    log.channel,
    status.item,
    ...previews.disposables,
    ...analysis.disposables,
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`hermes.${name}`, (...args: unknown[]) => aloud(() => run(...args))),
    ),
    vscode.languages.registerInlineCompletionItemProvider(editable, completions),
    vscode.languages.registerCodeActionsProvider(editable, refactorings, {
      providedCodeActionKinds: Refactorings.kinds,
    }),
    vscode.window.registerWebviewViewProvider(Sidebar.id, sidebar, {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (!change.affectsConfiguration(section)) return;
      log.configure();
      if (!settings.has("codeAnalysis")) analysis.clear();
      if (change.affectsConfiguration(`${section}.server`)) client.restart();
    }),
  );
  client.wake();
}
