/** The panel beside a graph, which shows the selected node. Returns the function that brings it up to date. */
function nodePanel(context) {
  const { root, find, get, set, ask } = context;
  const rows = new Rows(find(".ir-rows"), context);
  find(".ir-heading").onclick = ({ target }) => {
    if (!target.dataset.node) return;
    root.focus({ preventScroll: true });
    set({ selected: Number(target.dataset.node) });
  };
  return latest(async () => {
    const number = get("selected");
    find(".ir-pane").hidden = number === null;
    if (number === null) return;
    root.ariaBusy = true;
    try {
      const { heading, tabs } = await ask("node", { number });
      const tab = tabs.includes(get("tab")) ? get("tab") : tabs[0];
      find(".ir-heading").innerHTML = heading;
      for (const button of find(".ir-tabs").children) {
        button.hidden = !tabs.includes(button.value);
        button.ariaPressed = button.value === tab;
      }
      const content = tab ? await ask("tab", { number, tab }) : {};
      rows.show(content.rows ?? []);
      if (content.html) rows.element.innerHTML = content.html;
    } catch (error) {
      rows.element.replaceChildren(errorElement(error));
    }
    root.ariaBusy = false;
  });
}
