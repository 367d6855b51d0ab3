// The device checks the drawing as it would check the file, and writes it as YAML.

import { RETRY_MS, cameraPath, fetchJson } from "./api.js";
import { byId, html } from "./dom.js";

const FILE_NAME = "zones.yaml";

export function showYaml(drawing) {
  const text = byId("yaml");
  let latest = 0;
  let file = "";

  async function review() {
    const request = ++latest;
    let answer = { keys: "", file: "", warnings: [], directions: {} };
    let error;
    try {
      const drawn = { ...drawing.toSettings(), aspect: drawing.aspect };
      answer = await fetchJson(cameraPath(drawing.camera.name, "yaml"), drawn);
    } catch (caught) {
      error = caught;
    }
    if (request !== latest) return;
    if (error && !error.place) setTimeout(() => request === latest && review(), RETRY_MS);
    ({ file } = answer);
    text.textContent = answer.keys;
    byId("warnings").replaceChildren(...answer.warnings.map((warning) => html("li", {}, warning)));
    drawing.setReview(answer.directions, error);
    byId("yaml-problem").textContent = drawing.problem?.shape ? "Correct the shape that is marked first." : (error?.message ?? "");
    byId("copy").disabled = byId("download").disabled = !file;
  }

  drawing.addEventListener("change", review);

  byId("copy").addEventListener("click", ({ target }) => {
    // navigator.clipboard exists only over HTTPS and on localhost. A selection would lose the last line's end.
    const fill = (copy) => {
      copy.clipboardData.setData("text/plain", text.textContent);
      copy.preventDefault();
    };
    document.addEventListener("copy", fill);
    getSelection().selectAllChildren(text);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    if (!isCopied) return;
    getSelection().removeAllRanges();
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  });

  byId("download").addEventListener("click", () => {
    html("a", { href: `data:application/yaml,${encodeURIComponent(file)}`, download: FILE_NAME }).click();
  });
}
