export const baseName = (path: string) => path.split(/[\\/]/).findLast(Boolean) ?? path;

export function ago(time: string | undefined): string {
  const minutes = Math.floor((Date.now() - Date.parse(time ?? "")) / 60_000);
  if (!(minutes >= 1)) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} d ago`;
}
