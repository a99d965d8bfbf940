// The frame of every view, and the ties between its controls and its traits.

const STATUS = `
  <div class="ir-status ir-progress" hidden>
    <progress></progress><span></span><span class="ir-buttons"><button>Stop</button></span>
  </div>
  <div class="ir-status ir-alert" role="alert" hidden>
    <pre class="ir-error"></pre><span class="ir-buttons"><button>Dismiss</button></span>
  </div>`;

/** Makes an anywidget module from a view's markup and `start`, which resolves once the view has content. */
function view(className, markup, start) {
  const render = ({ model, el }) => {
    const controller = new AbortController();
    const { signal } = controller;
    const root = create("div", { className: `irnb ir-live ${className} tex2jax_ignore mathjax_ignore`, tabIndex: 0 });
    const standIn = CSS.escape(model.get("_stands_in"));
    root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes the arrow keys
    root.innerHTML = markup + STATUS;
    root.hidden = Boolean(standIn);
    el.append(root);
    const find = (selector) => root.querySelector(selector);
    const alert = (error) => {
      find(".ir-alert pre").textContent = error?.message ?? "";
      find(".ir-alert").hidden = !error;
    };
    find(".ir-alert button").onclick = () => alert(null);
    const context = {
      root, find, signal, alert,
      ask: connect(model, signal, find(".ir-progress")),
      get: (trait) => model.get(trait),
      set(traits) {
        for (const [name, value] of Object.entries(traits)) model.set(name, value);
        model.save_changes();
      },
      on(traits, handler) {
        for (const trait of traits.split(" ")) listen(model, signal, `change:${trait}`, handler);
      },
    };
    start(context).catch(alert).then(() => {
      root.hidden = false;
      const textContent = `.${standIn}, .jp-OutputArea-child:has(.${standIn}) { display: none !important; }`;
      if (standIn) el.append(create("style", { textContent }));
    });
    return () => controller.abort();
  };
  return { render };
}

function create(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const errorElement = (error) => create("pre", { className: "ir-error", textContent: error.message });

function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.target.matches("select, input:not([type=checkbox], [type=range])")) return;
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  });
}

/** Ties each control that has a `data-trait` to that trait. In a group of buttons, each `value` is one of the trait's. */
function bindControls({ root, get, set, on }) {
  for (const control of root.querySelectorAll("[data-trait]")) {
    const { trait } = control.dataset;
    const show = () => {
      if (control.type === "checkbox") control.checked = get(trait);
      else if (control.type) control.value = get(trait) ?? "";
      else for (const button of control.children) button.ariaPressed = button.value === (get(trait) ?? "");
    };
    if (control.type === "checkbox") control.onchange = () => set({ [trait]: control.checked });
    else if (control.type === "search") {
      control.oninput = () => (control.value && "lazy" in control.dataset) || set({ [trait]: control.value });
    } else if (control.type) {
      const parse = "number" in control.dataset ? Number : String;
      control.onchange = () => set({ [trait]: control.value === "" ? null : parse(control.value) });
    } else control.onclick = ({ target }) => target.matches("button") && set({ [trait]: target.value || null });
    on(trait, show);
    show();
  }
}

/** Replaces the options after a select's first with `[value, text]` pairs. */
function offer(select, choices, chosen) {
  select.replaceChildren(select.firstElementChild, ...choices.map(([value, text]) => new Option(text, value)));
  select.value = chosen ?? "";
}

function download({ name, text }) {
  const href = URL.createObjectURL(new Blob([text]));
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
