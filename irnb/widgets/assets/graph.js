const MARKUP = `
  <div class="ir-bar">
    <span class="ir-summary"></span>
    <span class="ir-faint ir-matches"></span>
    <input type="search" data-trait="query" placeholder="Find a name, op or type (/)">
    <select data-trait="color_by" aria-label="Colour"><option value="">Colour by kind</option></select>
    <label class="ir-folding"><input type="checkbox" data-trait="fold"> Fold</label>
    <span class="ir-buttons ir-asks ir-timing"><button title="Run on random inputs, and colour by time">Time it</button></span>
    <span class="ir-buttons ir-asks ir-exports">
      <button value="svg" title="Download as SVG">SVG</button><button value="dot" title="Download as DOT">DOT</button>
    </span>
  </div>
  <div class="ir-body">
    <div class="ir-canvas">
      <div class="ir-drawing"></div>
      <span class="ir-buttons ir-repeat" hidden>
        <button class="ir-before" title="Previous part" aria-label="Previous part">‹</button>
        <button class="ir-after" title="Next part" aria-label="Next part">›</button>
        <button class="ir-shut">Fold again</button>
      </span>
      <span class="ir-faint ir-note"></span>
      <span class="ir-buttons ir-zoom">
        <button class="ir-out" title="Zoom out (-)" aria-label="Zoom out">−</button>
        <button class="ir-in" title="Zoom in (+, or Ctrl+scroll)" aria-label="Zoom in">+</button>
        <button class="ir-fit" title="Show the whole graph (0)">Fit</button>
      </span>
    </div>
    <div class="ir-pane" hidden>
      <button class="ir-close" title="Close (Esc)" aria-label="Close">×</button>
      <div class="ir-heading"></div>
      <div class="ir-bar">
        <span class="ir-buttons ir-tabs" data-trait="tab">
          <button value="ir">IR</button>
          <button value="source">Source lines</button>
          <button value="numba">numba</button>
          <button value="assembly">Assembly</button>
          <button value="tensors">Tensors</button>
        </span>
      </div>
      <div class="ir-rows"></div>
    </div>
  </div>`;

const widget = view("ir-graph", MARKUP, async (context) => {
  const { root, find, get, set, on, ask, alert, signal } = context;
  const [drawing, query] = [".ir-drawing", "[type=search]"].map(find);
  const { summary, dispatches, parts, runs } = await ask("about");
  const viewport = new Viewport(drawing, signal);
  const showNode = nodePanel(context);
  const partOf = new Map(parts.flatMap((part, place) => part.map((number) => [number, place])));
  let folded = new Map(); // the card of each node that has none of its own
  let layout = null;
  find(".ir-summary").textContent = summary;
  find(".ir-folding").hidden = !parts.length;
  find(".ir-timing").hidden = !runs;

  const state = () => ({
    fold: get("fold"),
    opened: (get("fold") ? parts[partOf.get(get("opened"))]?.[0] : null) ?? null,
    color_by: get("color_by"),
  });
  const matches = () => dispatches.filter(([, words]) => words.includes(get("query").toLowerCase())).map(([n]) => n);

  function mark() {
    const found = get("query") ? matches() : [];
    const place = found.indexOf(get("selected")) + 1;
    find(".ir-matches").textContent = get("query") && `${place ? `${place} of ` : ""}${found.length} found`;
    markFound(drawing, new Set(found.map((number) => folded.get(number) ?? number)));
    markReach(drawing, folded.get(get("selected")) ?? get("selected"));
  }

  const draw = latest(async () => {
    const wanted = state();
    const answer = await ask("drawing", wanted).catch(alert);
    if (!answer) return wanted.fold || set({ fold: true }); // the whole layout was stopped
    drawing.innerHTML = answer.svg.join("");
    folded = new Map(answer.folded.flatMap(([card, numbers]) => numbers.map((number) => [number, card])));
    offer(find("select"), answer.measures.map((name) => [name, `Colour by ${name}`]), wanted.color_by);
    find(".ir-note").textContent = answer.note;
    find(".ir-repeat").hidden = wanted.opened === null;
    mark();
    const start = drawing.querySelector(".ir-selected") ?? drawing.querySelector(".open") ?? drawing.querySelector(".input");
    viewport.adopt(layout === (layout = `${wanted.fold} ${wanted.opened}`), start);
    viewport.keep(drawing.querySelector(".ir-selected"));
  });

  function showSelected() {
    const number = get("selected");
    if (get("fold") && partOf.has(number) && partOf.get(number) !== partOf.get(get("opened"))) set({ opened: number });
    mark();
    viewport.keep(cardOf(drawing, folded.has(number) ? null : number));
    return showNode();
  }

  /** Steps through the search's matches, which without a search are all dispatches. */
  function move(by) {
    const order = matches();
    const place = order.indexOf(get("selected"));
    if (order.length) set({ selected: order.at(place < 0 && by < 0 ? -1 : (place + by) % order.length) });
  }

  const open = (opened) => set({ selected: null, opened });
  const openNext = (by) => open(parts.at((partOf.get(get("opened")) + by) % parts.length)[0]);
  const close = () => {
    root.focus({ preventScroll: true });
    set({ selected: null });
  };
  drawing.onclick = ({ target }) => {
    const card = target.closest(".node");
    if (viewport.dragged) return;
    if (card?.matches(".block")) open(Number(card.dataset.node));
    else set({ selected: card ? Number(card.dataset.node) : null });
  };
  const keys = {
    ArrowLeft: () => move(-1),
    ArrowUp: () => move(-1),
    ArrowRight: () => move(1),
    ArrowDown: () => move(1),
    Escape: close,
    "/": () => query.focus(),
    "+": () => viewport.zoom(1.25),
    "=": () => viewport.zoom(1.25),
    "-": () => viewport.zoom(0.8),
    0: () => viewport.fit(),
  };
  const buttons = {
    in: keys["+"], out: keys["-"], fit: keys[0], close, shut: () => open(null),
    before: () => openNext(-1), after: () => openNext(1), timing: () => ask("profile").catch(alert),
  };
  for (const [name, action] of Object.entries(buttons)) find(`.ir-${name}`).onclick = action;
  for (const button of find(".ir-exports").children) {
    button.onclick = () => ask("export", { format: button.value, ...state() }).then(download, alert);
  }
  query.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && move(shiftKey ? -1 : 1));
  bindControls(context);
  onKeys(root, keys);
  on("selected", showSelected);
  on("tab _revision", showNode);
  on("query", mark);
  on("fold opened color_by _revision", draw);
  await Promise.all([showSelected(), draw()]);
});
