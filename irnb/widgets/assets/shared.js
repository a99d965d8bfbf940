// What every widget's module begins with. HTML comes only from these files and from Python, which escapes all IR.

/** Returns `ask(what, arguments)`, which resolves to the result of the widget's `answer_<what>` in Python. */
function connect(model, signal) {
  const waiting = new Map();
  listen(model, signal, "msg:custom", ({ id, answer, error }) => {
    const request = waiting.get(id); // other views of this widget see the same answers
    waiting.delete(id);
    if (error === undefined) request?.resolve(answer);
    else request?.reject(new Error(error));
  });
  return (what, parameters = {}) =>
    new Promise((resolve, reject) => {
      const id = Math.random().toString(36).slice(2);
      waiting.set(id, { resolve, reject });
      model.send({ id, for: what, with: parameters });
    });
}

function listen(model, signal, event, handler) {
  model.on(event, handler);
  signal.addEventListener("abort", () => model.off(event, handler));
}

function update(model, name, value) {
  model.set(name, value);
  model.save_changes();
}

/** Makes an anywidget module from a view's markup and `start`, which resolves once the view has content. */
function view(className, markup, start) {
  const render = ({ model, el }) => {
    const controller = new AbortController();
    const { signal } = controller;
    const root = document.createElement("div");
    const standIn = CSS.escape(model.get("_stands_in"));
    root.className = `irnb ir-live ${className} tex2jax_ignore mathjax_ignore`;
    root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes the arrow keys
    root.tabIndex = 0;
    root.innerHTML = markup;
    root.hidden = Boolean(standIn);
    el.append(root);
    const find = (selector) => root.querySelector(selector);
    const on = (trait, handler) => listen(model, signal, `change:${trait}`, handler);
    const reveal = () => {
      root.hidden = false;
      if (!standIn) return;
      const style = el.appendChild(document.createElement("style"));
      style.textContent = `.${standIn}, .jp-OutputArea-child:has(.${standIn}) { display: none !important; }`;
    };
    start({ model, root, find, on, signal, ask: connect(model, signal) }).then(reveal, (error) => {
      showError(root, error);
      root.hidden = false;
    });
    return () => controller.abort();
  };
  return { render };
}

function showError(element, error) {
  const message = document.createElement("pre");
  message.className = "ir-error";
  message.textContent = error.message;
  element.replaceChildren(message);
}

function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  });
}

/** Ties a group of buttons to a trait. Each button's `value` is one of the trait's. */
function bindChoice({ model, on }, group, trait) {
  const mark = () => {
    for (const button of group.children) button.ariaPressed = button.value === model.get(trait);
  };
  for (const button of group.children) button.onclick = () => update(model, trait, button.value);
  on(trait, mark);
  mark();
}

/** Wraps an async job so that one runs at a time, and once more if it was wanted meanwhile. Held keys cannot queue up. */
function latest(job) {
  let running = null;
  let wanted = false;
  const run = async () => {
    try {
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

/** A scrolling element of rows. It fills a fold when that is clicked, and the rest as it comes near. */
class Rows {
  constructor(element, signal) {
    this.element = element;
    this.nearing = new IntersectionObserver(
      (entries) => entries.forEach((entry) => entry.isIntersecting && this.fill(entry.target)),
      { root: element, rootMargin: "600px" },
    );
    signal.addEventListener("abort", () => this.nearing.disconnect());
    element.addEventListener("click", ({ target }) => target.matches(".ir-gap") && this.fill(target));
  }

  /** `fetch` gives the rows of a stretch. */
  show(html, fetch) {
    this.fetch = fetch;
    this.element.innerHTML = html;
    this.element.scrollTop = 0;
    this.watch();
  }

  watch() {
    this.nearing.disconnect();
    for (const gap of this.element.querySelectorAll(".ir-more")) this.nearing.observe(gap);
  }

  async fill(gap) {
    if (gap.ariaBusy) return;
    gap.ariaBusy = true;
    const { start, stop, fold } = gap.dataset;
    try {
      const html = await this.fetch({ start: Number(start), stop: Number(stop), fold: fold === "1" });
      if (!gap.isConnected) return;
      if (gap === document.activeElement) this.element.closest(".irnb").focus({ preventScroll: true });
      gap.outerHTML = html;
      this.watch();
    } catch (error) {
      showError(gap, error);
    }
  }
}
