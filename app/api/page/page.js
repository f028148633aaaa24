const EXAMPLES = {
  "A small matrix, exactly": { matrix: "2 1 0\n1 3 1\n0 1 4", method: "auto", atol: "" },
  "A covariance, by Lanczos": { matrix: { kind: "gallery", name: "wishart", n: 600 }, method: "slq", atol: 0.15 },
  "I + J, by its series": { matrix: { kind: "gallery", name: "contraction", n: 800 }, method: "power_series", atol: 0.03 },
  "A Gaussian matrix, from the sphere": { matrix: { kind: "gallery", name: "gaussian", n: 30 }, method: "inverse_sphere", atol: 0.04 },
};

const $ = (id) => document.getElementById(id);
let running = null;

async function call(path, options = {}) {
  const headers = { ...options.headers };
  if ($("key").value) headers.Authorization = `Bearer ${$("key").value.trim()}`;
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401) {
    $("key-label").hidden = false;
    $("key").focus();
  }
  const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  throw new Error(problem.detail);
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl(path, data) {
  const key = $("key").value ? ' -H "Authorization: Bearer $DETSERVE_API_KEY"' : "";
  return `curl ${quoted(new URL(path, location).href)}${key} ${data}`;
}

function readingOptions() {
  const options = $("reading").value ? { format: $("reading").value } : {};
  for (const name of ["header", "index_column"]) if ($(name).value) options[name] = $(name).value === "true";
  if ($("decimal").value) options.decimal = $("decimal").value;
  return options;
}

function base64(text) {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}

// The matrix as JSON text, which is never parsed here, so that the server's message names any fault in it.
async function chosenMatrix(commands, signal) {
  const [file] = $("file").files;
  const text = $("matrix").value;
  let spec;
  if (file) {
    const path = `v1/matrices?${new URLSearchParams({ filename: file.name, ...readingOptions() })}`;
    const { id } = await (await call(path, { method: "POST", body: file, signal })).json();
    commands.push(curl(path, `--data-binary ${quoted(`@${file.name}`)}`));
    spec = { kind: "stored", id, name: $("name").value || undefined };
  } else if (/^\s*[[{]/.test(text)) {
    return text.trim();
  } else if (text.trim()) {
    spec = { kind: "file", base64: base64(text), ...readingOptions() };
  } else {
    throw new Error("Paste a matrix, drop a file or pick an example first.");
  }
  return JSON.stringify($("reading").value ? { kind: "laplacian", matrix: spec } : spec);
}

function rounded(value, digits) {
  const number = Number(value.toPrecision(digits));
  return Math.abs(number) < 10 ** digits ? number : number.toExponential();
}

function headline({ log_abs_det: value, interval: { low, high } }) {
  if (value === null) return "det = 0: singular to working precision";
  if (low === null || high === null) {
    return `log|det| ≈ ${value.toPrecision(6)}, between ${low?.toPrecision(6) ?? "−∞"} and ${high?.toPrecision(6) ?? "∞"}`;
  }
  const half = (high - low) / 2;
  const digits = Math.min(Math.max(1 - Math.floor(Math.log10(half)), 0), 12);
  return `log|det| = ${value.toFixed(digits)} ± ${half < 1e-4 ? half.toExponential(1) : half.toFixed(digits)}`;
}

async function show(job) {
  const { result } = job;
  if (job.error) throw new Error(job.error.detail);
  const facts = [job.status];
  if (result) {
    facts.push(result.method, `n = ${result.n.toLocaleString()}`);
    if (result.sign) facts.push(result.sign > 0 ? "positive" : "negative");
    if (result.phase !== null) facts.push(`phase ${result.phase.toFixed(6)}`);
    if (result.determinant) facts.push(`${result.sign ? "det" : "|det|"} ≈ ${rounded(result.determinant, result.samples ? 3 : 9)}`);
    if (result.samples) facts.push(`${result.samples.toLocaleString()} samples`);
    facts.push(`${result.seconds.toPrecision(2)} s`);
  }
  if (result?.sample_trace) {
    const picture = await (await call(`v1/jobs/${job.id}/plot.svg`)).blob();
    URL.revokeObjectURL($("plot").src);
    $("plot").src = URL.createObjectURL(picture);
  }
  $("plot").hidden = !result?.sample_trace;
  $("answer").textContent = result ? headline(result) : "No estimate yet";
  $("warnings").textContent = result?.warnings.map((notice) => notice.message).join(" ") ?? "";
  $("status").textContent = facts.join(" · ");
}

async function estimate(signal) {
  const commands = [];
  const accuracy = $("atol").value ? `, "atol": ${Number($("atol").value)}` : "";
  const body = `{"matrix": ${await chosenMatrix(commands, signal)}, "method": "${$("method").value}"${accuracy}}`;
  $("curl").textContent = [...commands, curl("v1/determinants", `-d ${quoted(body)}`)].join("\n");
  $("call").hidden = false;
  let job = await (await call("v1/determinants", { method: "POST", body, headers: { Prefer: "respond-async" } })).json();
  const path = `v1/jobs/${job.id}`;
  do {
    const next = signal.aborted ? call(`${path}/cancel`, { method: "POST" }) : call(path, { headers: { Prefer: "wait=0.3" } });
    job = await (await next).json();
    await show(job);
  } while (!job.finished_at);
}

$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  running = new AbortController();
  for (const id of ["error", "plot", "call"]) $(id).hidden = true;
  for (const id of ["answer", "status", "warnings"]) $(id).textContent = "";
  [$("run").disabled, $("cancel").disabled, $("copy").textContent] = [true, false, "Copy"];
  try {
    await estimate(running.signal);
  } catch (error) {
    $("answer").textContent = $("status").textContent = "";
    $("error").textContent = error.name === "AbortError" ? "The upload was cancelled." : error.message;
    $("error").hidden = false;
  }
  [$("run").disabled, $("cancel").disabled] = [false, true];
});

$("cancel").addEventListener("click", () => running.abort());

$("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren($("curl"));
  // Browsers offer the clipboard only over TLS or loopback; elsewhere the text is left selected.
  await navigator.clipboard?.writeText($("curl").textContent);
  $("copy").textContent = navigator.clipboard ? "Copied" : "Selected";
});

$("example").append(...Object.keys(EXAMPLES).map((name) => new Option(name)));
$("example").addEventListener("change", () => {
  const example = EXAMPLES[$("example").value];
  if (!example) return;
  $("matrix").value = typeof example.matrix === "string" ? example.matrix : JSON.stringify(example.matrix);
  [$("method").value, $("atol").value, $("file").value, $("reading").value] = [example.method, example.atol, "", ""];
});

$("matrix").addEventListener("input", () => ($("file").value = $("example").value = ""));
$("file").addEventListener("change", () => ($("matrix").value = $("example").value = ""));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  $("file").files = event.dataTransfer.files;
  $("file").dispatchEvent(new Event("change"));
});
