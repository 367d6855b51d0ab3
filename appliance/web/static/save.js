// The bar that says whether the drawing is in use, with Save, Discard and Undo.

import { cameraPath, fetchJson, isLeavingToSignIn } from "./api.js";
import { byId } from "./dom.js";

const PASTE = "You can paste the YAML into the file instead.";
const OTHER_EDITS = "The file has other edits too, which wait for a reload of the service.";
const REBASED = "The shapes in use were changed meanwhile, and your changes are now on top of those.";
const UNMASKED = "Snapshots and clips from before stay unmasked.";
const UNDO_BUTTONS = ["undo-save", "undo-last-save"];

export class SaveBar {
  device = null;
  outcome = null; // Of the last Save or Undo, for as long as the drawing stays as that left it.
  isBusy = false;

  // `onDevice` takes the device's description, as it is after a change.
  constructor(drawing, onDevice) {
    Object.assign(this, { drawing, onDevice });
    for (const type of ["change", "review"]) drawing.addEventListener(type, () => this.render());
    byId("discard").addEventListener("click", () => drawing.discard());
    byId("save").addEventListener("click", () => this.save());
    // These take the place of Save, so the second half of a double click would land on one.
    const once = (id, act) => byId(id).addEventListener("click", ({ detail }) => detail < 2 && act());
    for (const id of UNDO_BUTTONS) once(id, () => this.send("undo", () => ({}), "Undone."));
    once("close-outcome", () => {
      this.outcome = null;
      this.render();
    });
    byId("show-yaml").addEventListener("click", () => byId("yaml").scrollIntoView({ block: "center" }));
    // Closing the tab would lose the draft.
    addEventListener("beforeunload", (leaving) => drawing.isEdited && !isLeavingToSignIn && leaving.preventDefault());
  }

  get state() {
    return JSON.stringify([this.drawing.key, this.drawing.shapes]);
  }

  save() {
    const { drawing } = this;
    const addsMask = drawing.shapes.some((shape) => shape.sort === "privacy" && !drawing.isInUse(shape));
    const body = () => ({ ...drawing.toSettings(), base: drawing.camera.shapes });
    this.send("save", body, `Saved, and in use. ${addsMask ? UNMASKED : ""}`);
  }

  async send(action, body, success) {
    const { state } = this;
    this.isBusy = true;
    this.render();
    try {
      const answer = await fetchJson(cameraPath(this.drawing.camera.name, action), body());
      // The device may spell a shape otherwise, such as without a rule that has its default.
      if (state === this.state) this.drawing.discard();
      this.onDevice(answer.device);
      this.outcome = { text: `${success} ${answer.has_other_edits ? OTHER_EDITS : ""}`, state: this.state };
      if (this.drawing.isEdited) this.outcome = null;
    } catch (error) {
      const cause = error.message.replace(/\.?$/, ".");
      const text = error.isUnreachable
        ? `${cause} Try again when it is back.`
        : `${action === "save" ? "Not saved" : "Not undone"}: ${cause} ${error.status === 503 && action === "save" ? PASTE : ""}`;
      this.outcome = { text, state, isFailure: true };
    }
    this.isBusy = false;
    this.render();
  }

  render() {
    const { drawing, device, isBusy } = this;
    const { isEdited, problem, camera } = drawing;
    if (!camera) return;
    if (this.outcome?.state !== this.state) this.outcome = null;
    const cannotSave = device.cannot_save;
    const canUndo = camera.can_undo && !isEdited && !cannotSave;
    const pending = [problem?.shape?.name && `${problem.shape.name}:`, problem?.message, drawing.wasRebased && REBASED, cannotSave];
    const text = this.outcome?.text ?? pending.filter(Boolean).join(" ");
    byId("saving").hidden = !(isEdited || this.outcome);
    byId("unapplied").hidden = byId("discard").hidden = !isEdited;
    if (byId("save-status").textContent !== text) byId("save-status").textContent = text;
    byId("save-status").classList.toggle("problem", Boolean(this.outcome?.isFailure || problem));
    byId("save").hidden = !isEdited || Boolean(cannotSave);
    byId("save").disabled = isBusy || Boolean(problem);
    byId("show-yaml").hidden = !(isEdited && cannotSave);
    byId("close-outcome").hidden = isEdited;
    byId("discard").disabled = isBusy;
    for (const id of UNDO_BUTTONS) Object.assign(byId(id), { hidden: !canUndo, disabled: isBusy });
    byId("yaml-advice").textContent =
      `${cannotSave ? "Paste this" : "Save writes this for you. By hand, paste it"} under "${camera.name}:" in the ` +
      "configuration, in place of any of these four keys there, and reload the service.";
  }
}
