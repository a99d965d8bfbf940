// How a view gets its content. HTML comes only from these files and from Python, which escapes all IR.

const PATIENCE = 400; // milliseconds before progress is shown

function listen(model, signal, event, handler) {
  model.on(event, handler);
  signal.addEventListener("abort", () => model.off(event, handler));
}

/** Returns `ask(what, arguments)`, which resolves to the result of the widget's `answer_<what>` in Python. */
function connect(model, signal, bar) {
  const waiting = new Map();
  const isShown = (request) => !request.quiet && performance.now() - request.since > PATIENCE;

  function showProgress() {
    const [text, done, total] = [...waiting.values()].find(isShown)?.progress ?? [];
    bar.hidden = !text;
    bar.querySelector("span").textContent = text ?? "";
    const meter = bar.querySelector("progress");
    if (total) meter.value = done / total;
    else meter.removeAttribute("value");
  }

  // Long work comes back as progress, and goes on only when it is asked to.
  listen(model, signal, "msg:custom", ({ id, answer, error, progress }) => {
    const request = waiting.get(id); // other views of this widget see the same answers
    if (!request) return;
    request.progress = progress;
    if (progress) model.send({ id, stop: Boolean(request.stop) });
    else {
      waiting.delete(id);
      if (error === undefined) request.resolve(answer);
      else request.reject(new Error(error));
    }
    showProgress();
  });
  bar.querySelector("button").onclick = () => waiting.forEach((request) => (request.stop ||= isShown(request)));
  signal.addEventListener("abort", () => waiting.forEach((_, id) => model.send({ id, stop: true })));

  return (what, parameters = {}, { quiet = false } = {}) =>
    new Promise((resolve, reject) => {
      const id = Math.random().toString(36).slice(2);
      waiting.set(id, { resolve, reject, quiet, since: performance.now(), progress: ["Waiting for Python"] });
      setTimeout(showProgress, PATIENCE + 20);
      model.send({ id, for: what, with: parameters });
    });
}

/** Wraps an async job so that one runs at a time, and once more if it was wanted meanwhile. Held keys cannot queue up. */
function latest(job) {
  let running = null;
  let wanted = false;
  const run = async () => {
    try {
      await null; // changes that come together are seen together
      while (wanted) {
        wanted = false;
        await job();
      }
    } finally {
      running = null;
    }
  };
  return () => {
    wanted = true;
    return (running ??= run());
  };
}
