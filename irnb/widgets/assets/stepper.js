const MARKUP = `
  <div class="ir-bar">
    <span class="ir-buttons">
      <button class="ir-previous" title="Previous step (←)" aria-label="Previous step">‹</button>
      <button class="ir-next" title="Next step (→)" aria-label="Next step">›</button>
    </span>
    <input type="range" min="0" aria-label="Step">
    <span class="ir-faint ir-summary"></span>
    <input type="search" data-trait="query" data-lazy placeholder="Find an op or text (/)">
    <select class="ir-asks" data-trait="function" aria-label="Function"><option value="">All functions</option></select>
    <span class="ir-buttons ir-modes" data-trait="mode">
      <button value="unified" title="Unified diff (U)">Unified</button>
      <button value="split" title="Side-by-side diff (S)">Side by side</button>
      <button value="text" title="Full text (T)">Full text</button>
    </span>
  </div>
  <div class="ir-chart"><div class="ir-columns" aria-label="Ops by dialect"></div><div class="ir-key"></div></div>
  <div class="ir-body">
    <div class="ir-side">
      <div class="ir-outline" role="listbox" aria-label="Passes"></div>
      <div class="ir-editor">
        <input list placeholder="A pass to add after this step" aria-label="Pass to add"><datalist></datalist>
        <span class="ir-buttons"><button class="ir-add">Add</button></span>
        <input class="ir-pipeline" readonly aria-label="Pipeline" title="The pipeline, as --pipeline takes it">
        <span class="ir-buttons ir-take">
          <button class="ir-rerun" title="Run again from this step">Rerun</button>
          <button value="trace" title="Put the edited trace in a variable">Keep</button>
        </span>
      </div>
      <div class="ir-bar ir-foot">
        <label><input type="checkbox" data-trait="show_unchanged"> Show unchanged</label>
        <label class="ir-edit" hidden><input type="checkbox" data-trait="editing"> Edit pipeline</label>
      </div>
    </div>
    <div class="ir-pane">
      <div class="ir-heading"></div>
      <div class="ir-rows"></div>
      <div class="ir-drawer" hidden><button class="ir-close" title="Close (Esc)" aria-label="Close">×</button><div></div></div>
      <div class="ir-bar ir-foot ir-asks">
        <label title="Or Shift-click a step">Compare with
          <select data-trait="base" data-number><option value="">the step before</option></select>
        </label>
        <label><input type="checkbox" data-trait="show_locations"> Locations</label>
        <label><input type="checkbox" data-trait="show_constants"> Constants</label>
        <span class="ir-buttons ir-take">
          <button value="module" title="Put this step's module in a variable">To variable</button>
          <button value="save" title="Download this step's text">Save</button>
          <button value="graph" title="Draw this step's dispatches">Graph</button>
          <button value="run" title="Compile this step, and run it on random inputs">Run</button>
        </span>
      </div>
    </div>
  </div>`;

const widget = view("ir-stepper", MARKUP, async (context) => {
  const { root, find, get, set, on, ask, alert } = context;
  const rows = new Rows(find(".ir-rows"), context);
  const editor = new Editor(context);
  const outline = new Outline(context, (entry, index) => editor.decorate(entry, index));
  const chart = new Chart(context, (index) => outline.goTo(index));
  const drawer = new Drawer(context, follow);
  let shown = null; // the request for the rows on show
  let focus = null; // the lines to open the next step at
  let nearby = new Map(); // the answers for the steps before and after, by their requests

  function askAhead(request) {
    const indices = [1, -1].map((by) => outline.neighbour(by));
    const known = indices.filter((index) => outline.entries.get(index)?.matches(":not(.ir-uncounted)"));
    nearby = new Map(known.map((index) => {
      const key = JSON.stringify({ ...request, index });
      return [key, nearby.get(key) ?? ask("step", { ...request, index }, { quiet: true }).catch(() => null)];
    }));
  }

  const showStep = latest(async () => {
    const which = {
      index: get("index"), base: get("base"), function: get("function"), text: get("mode") === "text",
      locations: get("show_locations"), constants: get("show_constants"),
    };
    const sought = get("query") ? { text: get("query") } : null;
    const request = { ...which, focus: focus ?? sought };
    focus = null;
    root.ariaBusy = true;
    try {
      const step = (await nearby.get(JSON.stringify(request))) ?? (await ask("step", request));
      find(".ir-heading").innerHTML = step.heading;
      find(".ir-modes").classList.toggle("ir-idle", !step.has_diff);
      rows.element.classList.toggle("ir-clickable", step.is_mlir && !root.matches(".ir-saved *"));
      if (which.function === get("function")) outline.replace(which.index, step.entry);
      outline.mark();
      if (JSON.stringify(which) !== JSON.stringify(shown)) drawer.close("value", "take");
      shown = which;
      rows.split = get("mode") === "split";
      rows.show(step.rows, step.marks);
      if (request.focus) rows.scrollTo(".ir-marked:is(.ir-added, .ir-removed)") || rows.scrollTo(".ir-marked");
      askAhead({ ...which, focus: sought });
    } catch (error) {
      rows.element.replaceChildren(errorElement(error));
    }
    root.ariaBusy = false;
  });

  function follow({ index, focus: { whole, ...lines } = {} }) {
    if (index === undefined && rows.scrollTo(`[data-${lines.is_new ? "new" : "old"}="${lines.line}"]`)) return;
    focus = Object.keys(lines).length ? lines : null;
    if (index !== undefined) set(whole && lines.line ? { index, mode: "text", function: null } : { index });
    showStep();
  }

  async function search(moves) {
    const answer = get("query") && (await drawer.open("search", { text: get("query"), function: get("function") }));
    if (!get("query")) drawer.close("search");
    outline.hits = new Set(answer?.hits);
    if (moves) outline.goTo(answer?.first ?? -1);
    outline.mark();
    showStep();
  }

  rows.element.addEventListener("click", async ({ target }) => {
    const [token, row] = [".ir-op, .ir-value, .ir-constant, .ir-line", ".ir-row"].map((kind) => target.closest(kind));
    if (!token?.matches(".ir-clickable *") || !getSelection().isCollapsed) return;
    const place = { ...shown, line: Number(row.dataset.new || row.dataset.old), is_new: Boolean(row.dataset.new) };
    const name = token.textContent;
    if (name === "dense<…>") return set({ show_constants: true });
    if (token.matches(".ir-constant")) return drawer.open("constant", { name: name.split(/[<>]/)[1], index: shown.index });
    const answer = await (token.matches(".ir-value") ? drawer.open("value", { ...place, name }) : drawer.open("op", place));
    if (!answer) return;
    rows.mark(answer.marks, name);
    rows.scrollTo(`[data-${place.is_new ? "new" : "old"}="${place.line}"]`);
  });

  for (const button of root.querySelectorAll(".ir-take [value]")) {
    const request = () => ({ index: get("index"), how: button.value });
    button.onclick = () => (button.value === "save" ? ask("take", request()).then(download, alert) : drawer.open("take", request()));
  }
  const query = find("[type=search]");
  query.onkeydown = ({ key, shiftKey }) => {
    if (key !== "Enter") return;
    if (query.value !== get("query")) return set({ query: query.value });
    const hits = [...outline.hits];
    const next = shiftKey ? hits.findLast((hit) => hit < get("index")) : hits.find((hit) => hit > get("index"));
    outline.goTo(next ?? hits.at(shiftKey ? -1 : 0));
  };
  bindControls(context);
  onKeys(root, {
    ArrowLeft: () => outline.move(-1),
    ArrowUp: () => outline.move(-1),
    ArrowRight: () => outline.move(1),
    ArrowDown: () => outline.move(1),
    Home: () => outline.goToPlace(0),
    End: () => outline.goToPlace(-1),
    Escape: () => drawer.close(),
    "/": () => query.focus(),
    u: () => set({ mode: "unified" }),
    s: () => set({ mode: "split" }),
    t: () => set({ mode: "text" }),
  });

  const showTrace = async () => {
    await Promise.all([showStep(), editor.load().then(() => outline.reload())]);
    chart.load().catch(alert);
    if (get("query")) search(false);
  };
  on("index base mode function show_locations show_constants", showStep);
  on("index base show_unchanged editing", outline.show);
  on("index", () => chart.mark());
  on("editing", () => editor.toggle());
  on("function", () => outline.reload().then(() => get("query") && search(false)));
  on("query", () => search(true));
  on("_revision", () => {
    drawer.close();
    nearby.clear();
    showTrace().catch(alert);
  });
  await showTrace();
  requestAnimationFrame(() => outline.scrollToPlace()); // it has no size until it is revealed
});
