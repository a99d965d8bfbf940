const MARKUP = `
  <div class="ir-bar">
    <b>Dispatch graph</b>
    <span class="ir-faint ir-summary"></span>
    <span class="ir-faint ir-hint">Click a dispatch · drag to pan · Ctrl+scroll to zoom</span>
    <span class="ir-buttons">
      <button class="ir-out" title="Zoom out (-)" aria-label="Zoom out">−</button>
      <button class="ir-in" title="Zoom in (+)" aria-label="Zoom in">+</button>
      <button class="ir-fit" title="Show the whole graph (0)">Fit</button>
    </span>
  </div>
  <div class="ir-body">
    <div class="ir-drawing"></div>
    <div class="ir-pane" hidden>
      <div class="ir-heading"></div>
      <div class="ir-bar">
        <span class="ir-buttons ir-tabs">
          <button value="ir">IR</button>
          <button value="numba">numba</button>
          <button value="source">Source lines</button>
        </span>
        <span class="ir-buttons"><button class="ir-close" title="Close (Esc)">Close</button></span>
      </div>
      <div class="ir-rows"></div>
    </div>
  </div>`;

export default view("ir-graph", MARKUP, async (context) => {
  const { model, root, find, on, ask, signal } = context;
  const [drawing, pane] = [".ir-drawing", ".ir-pane"].map(find);
  const rows = new Rows(find(".ir-rows"), signal);
  const { svg, summary, dispatches, tabs } = await ask("drawing");
  drawing.innerHTML = svg;
  find(".ir-summary").textContent = summary;
  for (const button of [...find(".ir-tabs").children]) if (!tabs.includes(button.value)) button.remove();
  const viewport = new Viewport(drawing, drawing.querySelector(`.node-${dispatches[0]}`), signal);

  const select = (number) => update(model, "selected", number);
  const move = (by) => dispatches.length && select(
    dispatches[Math.max(0, Math.min(dispatches.length - 1, dispatches.indexOf(model.get("selected")) + by))],
  );

  function markSelection() {
    const number = model.get("selected");
    for (const element of drawing.querySelectorAll(".ir-selected")) element.classList.remove("ir-selected");
    const related = drawing.querySelectorAll(`.node-${number}, .from-${number}, .to-${number}`);
    for (const element of related) element.classList.add("ir-selected");
    pane.hidden = number === null;
    viewport.keep(drawing.querySelector(`.node-${number}`));
  }

  const showDispatch = latest(async () => {
    const which = { number: model.get("selected"), tab: model.get("tab") };
    if (which.number === null) return;
    const fetch = (stretch) => ask("rows", { ...which, ...stretch });
    root.ariaBusy = true;
    try {
      find(".ir-heading").innerHTML = await ask("heading", { number: which.number });
      rows.show(await fetch(), fetch);
    } catch (error) {
      showError(rows.element, error);
    }
    root.ariaBusy = false;
  });

  drawing.onclick = ({ target }) => {
    const node = target.closest(".dispatch");
    if (node && !viewport.dragged) select(Number(node.getAttribute("class").match(/node-(\d+)/)[1]));
  };
  const close = () => {
    root.focus({ preventScroll: true });
    select(null);
  };
  const zoomIn = () => viewport.zoom(1.25);
  const zoomOut = () => viewport.zoom(0.8);
  const fit = () => viewport.fit();
  find(".ir-in").onclick = zoomIn;
  find(".ir-out").onclick = zoomOut;
  find(".ir-fit").onclick = fit;
  find(".ir-close").onclick = close;
  bindChoice(context, find(".ir-tabs"), "tab");
  onKeys(root, {
    ArrowLeft: () => move(-1),
    ArrowUp: () => move(-1),
    ArrowRight: () => move(1),
    ArrowDown: () => move(1),
    Escape: close,
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    0: fit,
  });
  on("selected", markSelection);
  on("selected", showDispatch);
  on("tab", showDispatch);
  markSelection();
  await showDispatch();
});
