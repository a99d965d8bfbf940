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
  const { html, summary } = await ask("outline");
  outline.innerHTML = html;
  find(".ir-summary").textContent = summary;
  const entries = [...outline.querySelectorAll(".ir-step")];

  const isListed = (index) =>
    model.get("show_unchanged") || index === model.get("index") || !entries[index].matches(".ir-unchanged");
  const listed = () => [...entries.keys()].filter(isListed);
  const goTo = (place) => listed()[place] !== undefined && update(model, "index", listed()[place]);
  const move = (by) => goTo(listed().indexOf(model.get("index")) + by);

  function markPlace() {
    const [current, indices] = [model.get("index"), listed()];
    entries.forEach((entry, index) => {
      entry.hidden = !isListed(index);
      entry.ariaSelected = index === current;
    });
    checkbox.checked = model.get("show_unchanged");
    slider.max = indices.length - 1;
    slider.value = indices.indexOf(current);
    find(".ir-previous").ariaDisabled = current === indices[0];
    find(".ir-next").ariaDisabled = current === indices.at(-1);
    // scrollIntoView would move the notebook too.
    const { offsetTop, offsetHeight } = entries[current];
    const least = offsetTop + 2 * offsetHeight - outline.clientHeight;
    outline.scrollTop = Math.min(Math.max(outline.scrollTop, least), offsetTop - 2 * offsetHeight);
  }

  const showStep = latest(async () => {
    const which = { index: model.get("index"), mode: model.get("mode") };
    root.ariaBusy = true;
    try {
      const step = await ask("step", which);
      find(".ir-heading").innerHTML = step.heading;
      find(".ir-modes").classList.toggle("ir-idle", !step.has_diff);
      rows.show(step.rows, (stretch) => ask("rows", { ...which, ...stretch }));
    } catch (error) {
      showError(rows.element, error);
    }
    root.ariaBusy = false;
  });

  outline.onclick = ({ target }) => {
    const entry = target.closest(".ir-step");
    if (entry) update(model, "index", Number(entry.dataset.index));
  };
  find(".ir-previous").onclick = () => move(-1);
  find(".ir-next").onclick = () => move(1);
  slider.oninput = () => goTo(slider.valueAsNumber);
  checkbox.onchange = () => update(model, "show_unchanged", checkbox.checked);
  bindChoice(context, find(".ir-modes"), "mode");
  onKeys(root, {
    ArrowLeft: () => move(-1),
    ArrowUp: () => move(-1),
    ArrowRight: () => move(1),
    ArrowDown: () => move(1),
    Home: () => goTo(0),
    End: () => goTo(listed().length - 1),
    u: () => update(model, "mode", "unified"),
    s: () => update(model, "mode", "split"),
    t: () => update(model, "mode", "text"),
  });
  on("index", markPlace);
  on("show_unchanged", markPlace);
  on("index", showStep);
  on("mode", showStep);
  markPlace();
  await showStep();
});
