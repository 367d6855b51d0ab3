import { fetchJson } from "./api.js";

const form = document.querySelector("form");
form.addEventListener("submit", async (submit) => {
  submit.preventDefault();
  try {
    await fetchJson("login", { password: form.password.value });
    location.reload();
  } catch (error) {
    form.querySelector(".problem").textContent = error.message;
    form.password.select();
  }
});
