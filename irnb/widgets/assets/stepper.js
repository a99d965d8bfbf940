const MARKUP = `
  <div class="ir-bar">
    <span class="ir-buttons">
      <button class="ir-previous" title="Previous step (←)" aria-label="Previous step">‹</button>
      <button class="ir-next" title="Next step (→)" aria-label="Next step">›</button>
    </span>
    <input type="range" min="0" aria-label="Step">
    <span class="ir-faint ir-summary"></span>
    <label><input type="checkbox"> Show unchanged</label>
    <span class="ir-buttons ir-modes">
      <button value="unified" title="Unified diff (U)">Unified</button>
      <button value="split" title="Side-by-side diff (S)">Side by side</button>
      <button value="text" title="Full text (T)">Full text</button>
    </span>
  </div>
  <div class="ir-body">
    <div class="ir-outline" role="listbox" aria-label="Passes"></div>
    <div class="ir-pane"><div class="ir-heading"></div><div class="ir-rows"></div></div>
  </div>`;

export default view("ir-stepper", MARKUP, async (context) => {
  const { model, root, find, on, ask, signal } = context;
  const [outline, slider, checkbox] = [".ir-outline", "[type=range]", "[type=checkbox]"].map(find);
  const rows = new Rows(find(".ir-rows"), signal);
  let total = 0;
  let entries = new Map(); // by index; a long trace is listed one window at a time

  const isListed = (index) =>
    model.get("show_unchanged") || index === model.get("index") || !entries.get(index).matches(".ir-unchanged");
  const listed = () => [...entries.keys()].filter(isListed);
  const isWhole = () => entries.size === total;
  const goTo = (index) => index >= 0 && index < total && update(model, "index", index);

  /** The next listed step in a direction, or the nearest in the window beyond. */
  function neighbour(by) {
    let index = model.get("index") + by;
    while (entries.has(index) && !isListed(index)) index += by;
    return index;
  }
  const move = (by) => goTo(neighbour(by));

  function markPlace() {
    const [current, indices] = [model.get("index"), listed()];
    entries.forEach((entry, index) => {
      entry.hidden = !isListed(index);
      entry.ariaSelected = index === current;
    });
    checkbox.checked = model.get("show_unchanged");
    slider.max = (isWhole() ? indices.length : total) - 1;
    slider.value = isWhole() ? indices.indexOf(current) : current;
    find(".ir-previous").ariaDisabled = neighbour(-1) < 0;
    find(".ir-next").ariaDisabled = neighbour(1) >= total;
  }

  function scrollToPlace() {
    // scrollIntoView would move the notebook too.
    const { offsetTop = 0, offsetHeight = 0 } = entries.get(model.get("index")) ?? {};
    const least = offsetTop + 2 * offsetHeight - outline.clientHeight;
    outline.scrollTop = Math.min(Math.max(outline.scrollTop, least), offsetTop - 2 * offsetHeight);
  }

  function replaceEntry(index, html) {
    const entry = entries.get(index);
    if (!entry?.matches(".ir-uncounted")) return;
    entry.insertAdjacentHTML("afterend", html);
    entries.set(index, entry.nextElementSibling);
    entry.remove();
  }

  /** Asks for the changes of the window's steps a few at a time, from the one on show, so that other requests get in. */
  const countEntries = latest(async () => {
    const [counted, current] = [entries, model.get("index")];
    const waiting = [...entries.keys()].filter((index) => entries.get(index).matches(".ir-uncounted"));
    waiting.sort((a, b) => (a < current) - (b < current));
    while (waiting.length && counted === entries && !signal.aborted) {
      const answer = await ask("entries", { indices: waiting.slice(0, 200) });
      const top = entries.get(model.get("index"))?.offsetTop - outline.scrollTop;
      for (const html of answer.entries) replaceEntry(waiting.shift(), html);
      find(".ir-summary").textContent = answer.summary;
      markPlace();
      if (top >= 0 && top < outline.clientHeight) outline.scrollTop = entries.get(model.get("index")).offsetTop - top;
    }
  });

  const showOutline = latest(async () => {
    if (!entries.has(model.get("index"))) {
      const answer = await ask("outline", { index: model.get("index") });
      outline.innerHTML = answer.html;
      find(".ir-summary").textContent = answer.summary;
      total = answer.total;
      entries = new Map([...outline.querySelectorAll(".ir-step")].map((entry) => [Number(entry.dataset.index), entry]));
      countEntries();
    }
    markPlace();
    scrollToPlace();
  });

  const showStep = latest(async () => {
    const which = { index: model.get("index"), mode: model.get("mode") };
    root.ariaBusy = true;
    try {
      const step = await ask("step", which);
      find(".ir-heading").innerHTML = step.heading;
      find(".ir-modes").classList.toggle("ir-idle", !step.has_diff);
      replaceEntry(which.index, step.entry);
      markPlace();
      rows.show(step.rows, (stretch) => ask("rows", { ...which, ...stretch }));
    } catch (error) {
      showError(rows.element, error);
    }
    root.ariaBusy = false;
  });

  outline.onclick = ({ target }) => {
    const entry = target.closest("[data-index]");
    if (entry) goTo(Number(entry.dataset.index));
  };
  find(".ir-previous").onclick = () => move(-1);
  find(".ir-next").onclick = () => move(1);
  slider.oninput = () => goTo(isWhole() ? listed()[slider.valueAsNumber] : slider.valueAsNumber);
  checkbox.onchange = () => update(model, "show_unchanged", checkbox.checked);
  bindChoice(context, find(".ir-modes"), "mode");
  onKeys(root, {
    ArrowLeft: () => move(-1),
    ArrowUp: () => move(-1),
    ArrowRight: () => move(1),
    ArrowDown: () => move(1),
    Home: () => goTo(isWhole() ? listed()[0] : 0),
    End: () => goTo(isWhole() ? listed().at(-1) : total - 1),
    u: () => update(model, "mode", "unified"),
    s: () => update(model, "mode", "split"),
    t: () => update(model, "mode", "text"),
  });
  on("index", showOutline);
  on("show_unchanged", showOutline);
  on("index", showStep);
  on("mode", showStep);
  await Promise.all([showStep(), showOutline()]);
  requestAnimationFrame(scrollToPlace); // it has no size until it is revealed
});
