// Stands in for the kernel in a saved page, with the answers that saving.py packed into it.

const packed = Uint8Array.from(atob(document.getElementById("answers").textContent), (letter) => letter.charCodeAt(0));
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const [traits, strings, entries] = await new Response(unpacked).json();

const isGiven = ([, value]) => value !== null && value !== false;
const keyOf = (what, parameters) => JSON.stringify([what, Object.entries(parameters).filter(isGiven).sort()]);
const replies = new Map(entries.map(([what, parameters, reply]) => [keyOf(what, parameters), reply]));
const withStrings = (reply) =>
  JSON.parse(JSON.stringify(reply), (key, value) => (typeof value === "string" ? strings[value] : value));

const handlers = [];
const emit = (event, message) => handlers.forEach(([name, handler]) => name === event && handler(message));
const model = {
  get: (name) => traits[name],
  set(name, value) {
    if (traits[name] === value) return;
    traits[name] = value;
    emit(`change:${name}`);
  },
  save_changes() {},
  on: (event, handler) => handlers.push([event, handler]),
  send(request) {
    const stored = replies.get(keyOf(request.for, request.with));
    const compute = computed[request.for];
    const reply = stored ? withStrings(stored) : compute && { answer: compute(request.with) };
    const missing = { error: "This is not in the saved page. It needs a notebook with a running kernel." };
    queueMicrotask(() => emit("msg:custom", { id: request.id, ...(reply ?? missing) }));
  },
};

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => document.documentElement.setAttribute("theme", darkness.matches ? "dark" : "light");
darkness.onchange();
document.body.className = "ir-saved";
widget.render({ model, el: document.body });
document.querySelector(".irnb").focus();
