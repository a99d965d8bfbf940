/** The controls that change a pipeline. Each change reruns it from there. */
class Editor {
  count = 0; // of the passes, which are steps 1 and up

  constructor(context) {
    const { find, get } = context;
    this.context = context;
    const input = find(".ir-editor [list]");
    input.setAttribute("list", (find("datalist").id = `irnb-${Math.random()}`));
    input.onfocus = () => this.load().catch(context.alert); // a cell may have defined a pass since
    const add = async () => {
      if (input.value.trim() && (await this.edit("add", get("index"), input.value))) input.value = "";
    };
    find(".ir-add").onclick = add;
    input.addEventListener("keydown", ({ key }) => key === "Enter" && add());
    find(".ir-rerun").onclick = () => this.edit("rerun", get("index"));
  }

  async load() {
    const { ask, find, root } = this.context;
    const pipeline = root.matches(".ir-saved *") ? null : await ask("pipeline");
    this.count = pipeline?.count ?? 0;
    this.isPossible = Boolean(pipeline);
    find(".ir-edit").hidden = !pipeline;
    find(".ir-pipeline").value = pipeline?.text ?? "";
    find("datalist").replaceChildren(...(pipeline?.offered ?? []).map(([name, summary]) => new Option(summary, name)));
    this.toggle();
  }

  toggle() {
    const { root, get } = this.context;
    root.classList.toggle("ir-editing", Boolean(get("editing") && this.isPossible));
  }

  /** Resolves to whether it worked. */
  async edit(action, index, argument) {
    const { ask, alert, root } = this.context;
    if (this.isBusy) return false;
    root.focus({ preventScroll: true });
    alert(null);
    this.isBusy = true;
    const isDone = await ask("edit", { action, index, argument }).then(() => true, alert);
    this.isBusy = false;
    return isDone;
  }

  /** Gives a pass's entry its switch and its arrows, and lets it be dragged. */
  decorate(entry, index) {
    const isWanted = this.context.get("editing") && index >= 1 && index <= this.count;
    if (entry.draggable === isWanted) return;
    entry.draggable = isWanted;
    if (!isWanted) return entry.querySelectorAll(".ir-tool").forEach((tool) => tool.remove());
    const checked = !entry.matches(".ir-off");
    const onclick = (event) => {
      event.preventDefault();
      this.edit("switch", index, !checked);
    };
    entry.prepend(create("input", { type: "checkbox", className: "ir-tool", title: "Run this pass", checked, onclick }));
    for (const [textContent, title, to] of [["↑", "Move up", index - 1], ["↓", "Move down", index + 1]]) {
      const [disabled, onclick] = [to < 1 || to > this.count, () => this.edit("move", index, to)];
      entry.append(create("button", { className: "ir-tool", textContent, title, disabled, onclick }));
    }
    entry.ondragstart = () => (this.dragged = index);
    entry.ondragend = () => (this.dragged = null);
    entry.ondragover = (event) => void (this.dragged && event.preventDefault());
    entry.ondrop = () => this.dragged && this.dragged !== index && this.edit("move", this.dragged, index);
  }
}
