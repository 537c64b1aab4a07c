// What `doctor` finds for a workspace.

import { counted, revealed } from "../text.js";
import { action, note, notice, part, state, table, View } from "./parts.js";
import { Picker } from "./picker.js";
import { get } from "./server.js";

const PROBE = "Sandbox: ";

function verdict(checks) {
  const [failed, warned] = ["failed", "warning"].map((health) => checks.filter((check) => check.health === health).length);
  if (failed) return notice(`${counted(failed, "check")} failed.`, "bad");
  return warned ? notice(`Nothing failed, with ${counted(warned, "warning")}.`, "barred") : notice("Every check passed.", "good");
}

export class Sandbox extends View {
  #where = {};

  constructor() {
    super("Sandbox", action("Check again", () => this.#load()));
    this.picker = new Picker("sandbox");
    this.head.after(this.picker.element);
  }

  show({ workspace }) {
    this.#where = { workspace };
    this.picker.set(workspace);
    return this.#load();
  }

  async #load() {
    const columns = { Check: ({ name }) => revealed(name), Status: ({ health }) => state(health), Found: ({ detail }) => revealed(detail) };
    this.body.replaceChildren(note("Checking…"));
    await this.load(get("inbox/doctor", this.#where), (checks) => {
      const probes = checks.filter(({ name }) => name.startsWith(PROBE));
      const named = probes.map((check) => ({ ...check, name: check.name.slice(PROBE.length) }));
      this.message.replaceChildren(verdict(checks));
      return [
        part("Setup", table("Checks", columns, checks.filter((check) => !probes.includes(check)))),
        probes.length > 0 && part("Trials of the sandbox", table("Probes", columns, named)),
      ];
    });
  }
}
