import { execFile, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import type { Channel, ChannelEvents } from "../../shared/client";
import { RpcError } from "../../shared/rpc";
import type { Log } from "./log";
import { section, settings } from "./settings";

/** Finds the binary, never in the workspace. An editor that a desktop started often has a short PATH. */
function locate(): string {
  const command = settings.command().replace(/^~(?=[/\\])/, homedir);
  const usual = [join(homedir(), ".local/bin"), join(homedir(), "go/bin"), "/usr/local/bin", "/opt/homebrew/bin"];
  const folders = /[/\\]/.test(command) ? [homedir()] : [...(process.env.PATH ?? "").split(delimiter), ...usual];
  const paths = folders.filter(isAbsolute).map((folder) => resolve(folder, command));
  const found = paths.flatMap((path) => (process.platform === "win32" ? [`${path}.exe`, path] : path)).find(existsSync);
  if (!found) throw new Error(`${command} was not found. Install it, or give its path in ${section}.server.command.`);
  return found;
}

/** Runs one of the binary's commands for its JSON. */
export function report<T>(...args: string[]): Promise<T> {
  return new Promise((done, fail) => {
    const options = { cwd: homedir(), timeout: 70_000, windowsHide: true };
    execFile(locate(), [...args, "--json"], options, (error, stdout, stderr) => {
      try {
        done(JSON.parse(stdout) as T);
      } catch {
        fail(new Error(stderr.trim() || (error?.message ?? `${settings.command()} is not hermes-acpd.`)));
      }
    });
  });
}

/** Gives the daemon's address. The binary asks over its private socket, so a stranger on port 3000 gets nothing. */
export async function find(start: boolean): Promise<string> {
  const { url } = await report<{ url?: string }>(start ? "open" : "status");
  if (!url) throw new RpcError("absent", "The daemon is not running. It starts when you need it.");
  return url;
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0); // signal 0 only looks
  } catch {
    return false;
  }
}

/** Launches `hermes-acpd acp`, which joins the daemon or starts it. */
export function launch(events: ChannelEvents, log: Log): Channel {
  const child = spawn(locate(), ["acp"], { cwd: homedir(), windowsHide: true });
  let [partial, lastWords] = ["", ""];
  // Not readline, which also breaks at the Unicode line separators that JSON may hold.
  child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    const rest = lines.pop() ?? "";
    for (const line of lines) {
      events.frame(partial + line);
      partial = "";
    }
    partial += rest;
  });
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
    lastWords = (lastWords + chunk).slice(-1000);
    log.write("info", chunk.trimEnd());
  });
  child.stdin.on("error", () => undefined); // the exit says why
  child.on("error", (error) => {
    events.closed(`${settings.command()} could not be started: ${error.message}`);
  });
  child.on("close", (code, signal) => {
    events.closed(lastWords.trim() || `${settings.command()} has ended (${code ?? signal ?? ""}).`);
  });
  return { send: (frame) => void child.stdin.write(`${frame}\n`), close: () => void child.kill() };
}
