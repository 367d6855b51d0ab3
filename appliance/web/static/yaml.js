// The device writes the YAML, having checked it as it would check the file.

import { cameraPath, fetchJson } from "./api.js";
import { byId, html } from "./dom.js";

const FILE_NAME = "zones.yaml";

export function showYaml(drawing) {
  const text = byId("yaml");
  let latest = 0;

  drawing.addEventListener("change", async () => {
    const request = ++latest;
    byId("unapplied").hidden = !drawing.isEdited;
    byId("yaml-advice").replaceChildren(
      ...(drawing.camera.is_demo
        ? ["Download this, stop the demo, and run ", html("code", {}, `scripts/demo --config ${FILE_NAME}`)]
        : ["Put these keys under the camera in your configuration, in place of any there, and restart."]),
    );
    let yaml = "";
    let warnings = [];
    let directions = {};
    let problem = "";
    try {
      const drawn = { ...drawing.toSettings(), aspect: drawing.aspect };
      ({ yaml, warnings, directions } = await fetchJson(cameraPath(drawing.camera.name, "yaml"), drawn));
    } catch (error) {
      problem = error.message;
    }
    if (request !== latest) return;
    text.textContent = yaml;
    byId("warnings").replaceChildren(...warnings.map((warning) => html("li", {}, warning)));
    drawing.setDirections(directions);
    byId("yaml-problem").textContent = problem;
    byId("copy").disabled = byId("download").disabled = !yaml;
  });

  byId("copy").addEventListener("click", ({ target }) => {
    // navigator.clipboard exists only over HTTPS and on localhost.
    getSelection().selectAllChildren(text);
    if (!document.execCommand("copy")) return;
    getSelection().removeAllRanges();
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  });

  byId("download").addEventListener("click", () => {
    const href = `data:application/yaml,${encodeURIComponent(text.textContent)}`;
    html("a", { href, download: FILE_NAME }).click();
  });
}
