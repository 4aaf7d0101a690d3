import * as vscode from "vscode";
import { kindOf, messageOf } from "../../shared/rpc";

/** Notifications turn [text](target) into a link, even one that runs a command. This keeps it text. */
export const inert = (text: string) => text.replaceAll("](", "]\u200b(");

/** Pickers and the status bar turn $(name) into an icon. */
export const literal = (text: string) => text.replaceAll("$(", "$\u200b(");

export function signalOf(token: vscode.CancellationToken): AbortSignal {
  const controller = new AbortController();
  if (token.isCancellationRequested) controller.abort();
  token.onCancellationRequested(() => {
    controller.abort();
  });
  return controller.signal;
}

type Progress = vscode.Progress<{ message?: string; increment?: number }>;

/** Runs a task behind a notification that can cancel it. */
export async function working<T>(
  title: string,
  task: (signal: AbortSignal, progress: Progress) => Promise<T>,
): Promise<T> {
  const options = { title: inert(title), location: vscode.ProgressLocation.Notification, cancellable: true };
  return vscode.window.withProgress(options, (progress, token) => task(signalOf(token), progress));
}

/** Runs something that the user asked for, and tells them if it fails. */
export async function aloud(task: () => unknown): Promise<void> {
  try {
    await task();
  } catch (error) {
    if (kindOf(error) === "cancelled" || error instanceof vscode.CancellationError) return;
    void vscode.window.showErrorMessage(inert(messageOf(error)));
  }
}
