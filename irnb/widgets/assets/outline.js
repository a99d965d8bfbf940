const WINDOW = 2000; // as in stepper.py

/** The list of steps, with the slider and the buttons that move through it. A long trace is listed a window at a time. */
class Outline {
  entries = new Map();
  hits = new Set();
  total = 0;
  show = latest(() => this.load().catch(this.context.alert));
  count = latest(() => this.countEntries().catch(this.context.alert));

  /** `decorate` is called with each entry that is about to be shown. */
  constructor(context, decorate) {
    const { find, set } = context;
    Object.assign(this, { context, decorate, element: find(".ir-outline"), slider: find("[type=range]") });
    this.element.onclick = ({ target, shiftKey }) => {
      const entry = target.closest("[data-index]");
      if (!entry || target.closest(".ir-tool")) return;
      if (shiftKey && !target.matches(".ir-saved *")) set({ base: Number(entry.dataset.index) });
      else this.goTo(Number(entry.dataset.index));
    };
    find(".ir-previous").onclick = () => this.move(-1);
    find(".ir-next").onclick = () => this.move(1);
    this.slider.oninput = () => this.goToPlace(this.slider.valueAsNumber);
  }

  get index() {
    return this.context.get("index");
  }

  isListed(index) {
    const { get } = this.context;
    const isWanted = get("show_unchanged") || get("editing") || index === this.index || index === get("base");
    return isWanted || !this.entries.get(index).matches(".ir-unchanged");
  }

  /** The steps that the slider stops at. */
  places() {
    const isWhole = this.entries.size === this.total;
    return isWhole ? [...this.entries.keys()].filter((index) => this.isListed(index)) : [...Array(this.total).keys()];
  }

  goTo(index) {
    if (index >= 0 && index < this.total) this.context.set({ index });
  }

  goToPlace(place) {
    this.goTo(this.places().at(place));
  }

  /** The next listed step in a direction, or the nearest in the window beyond. */
  neighbour(by) {
    let index = this.index + by;
    while (this.entries.has(index) && !this.isListed(index)) index += by;
    return index;
  }

  move(by) {
    this.goTo(this.neighbour(by));
  }

  reload() {
    this.isStale = true;
    return this.show();
  }

  async load() {
    const { ask, find, get } = this.context;
    if (this.isStale || !this.entries.has(this.index)) {
      this.isStale = false;
      const answer = await ask("outline", { index: this.index - (this.index % WINDOW), function: get("function") });
      this.element.innerHTML = answer.html;
      find(".ir-summary").textContent = answer.summary;
      this.total = answer.total;
      const entries = [...this.element.querySelectorAll(".ir-step")];
      this.entries = new Map(entries.map((entry) => [Number(entry.dataset.index), entry]));
      this.count();
    }
    this.mark();
    this.scrollToPlace();
  }

  mark() {
    const { find, get } = this.context;
    const choices = [];
    this.entries.forEach((entry, index) => {
      entry.hidden = !this.isListed(index);
      entry.ariaSelected = index === this.index;
      entry.classList.toggle("ir-base", index === get("base"));
      entry.classList.toggle("ir-hit", this.hits.has(index));
      this.decorate(entry, index);
      if (!entry.hidden) choices.push([index, `${index}  ${entry.querySelector(".ir-step-name").textContent}`]);
    });
    if (String(choices) !== this.offered) offer(find("[data-trait=base]"), choices, get("base"));
    this.offered = String(choices);
    const places = this.places();
    this.slider.max = places.length - 1;
    this.slider.value = places.indexOf(this.index);
    find(".ir-previous").ariaDisabled = this.neighbour(-1) < 0;
    find(".ir-next").ariaDisabled = this.neighbour(1) >= this.total;
  }

  scrollToPlace() {
    const { offsetTop = 0, offsetHeight = 0 } = this.entries.get(this.index) ?? {};
    const least = offsetTop + 2 * offsetHeight - this.element.clientHeight;
    this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, least), offsetTop - 2 * offsetHeight);
  }

  replace(index, html) {
    const entry = this.entries.get(index);
    if (!entry?.matches(".ir-uncounted")) return;
    entry.insertAdjacentHTML("afterend", html);
    this.entries.set(index, entry.nextElementSibling);
    entry.remove();
  }

  /** Asks for the changes of the window's steps a few at a time, from the one on show, so that other requests get in. */
  async countEntries() {
    const { entries, element, context: { ask, find, get, signal } } = this;
    const waiting = [...entries.keys()].filter((index) => entries.get(index).matches(".ir-uncounted"));
    waiting.sort((a, b) => (a < this.index) - (b < this.index));
    while (waiting.length && !signal.aborted) {
      const answer = await ask("entries", { indices: waiting.slice(0, 200), function: get("function") });
      if (entries !== this.entries || !answer.entries.length) return;
      const top = entries.get(this.index)?.offsetTop - element.scrollTop;
      for (const html of answer.entries) this.replace(waiting.shift(), html);
      find(".ir-summary").textContent = answer.summary;
      this.mark();
      if (top >= 0 && top < element.clientHeight) element.scrollTop = entries.get(this.index).offsetTop - top;
    }
  }
}
