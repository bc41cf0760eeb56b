// Loads the other modules. It imports none itself, so that it can say when they fail to load.

const loading = document.getElementById("loading");
try {
  await import("./main.js");
  loading.remove();
} catch (error) {
  console.error(error);
  const retry = document.createElement("button");
  Object.assign(retry, { textContent: "Try again", onclick: () => location.reload() });
  Object.assign(loading, { className: "failure", role: "alert" });
  loading.replaceChildren("The planner could not be loaded. ", retry);
}
