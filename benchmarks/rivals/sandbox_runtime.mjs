// `true` through sandbox-runtime as a library that stays initialised, with its proxies up.
import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { SandboxManager } = await import(pathToFileURL(process.argv[2]));
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [".env"], allowWrite: ["."], denyWrite: [] },
});
let n = 0;
for await (const line of createInterface({ input: process.stdin })) {
  const times = [];
  while (times.length < Number(line)) {
    const start = performance.now();
    const ended = spawnSync(await SandboxManager.wrapWithSandbox(`true ${n++}`), { shell: true });
    times.push((performance.now() - start) / 1000);
    if (ended.status !== 0) throw new Error(String(ended.stderr));
    SandboxManager.cleanupAfterCommand();
  }
  console.log(JSON.stringify(times));
}
await SandboxManager.reset();
