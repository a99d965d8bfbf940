const NATURAL = 1.15; // pixels for each of Graphviz's points
const COMPACT = 0.9;
const LEGIBLE = 0.5;

/** Pans and zooms the SVG inside an element. */
class Viewport {
  constructor(element, signal) {
    this.element = element;
    // The element has no size until it is shown, and keeps its centre when the side panel comes and goes.
    let width = 0;
    const resizing = new ResizeObserver(() => {
      if (!element.clientWidth || !this.svg) return;
      if (!this.isPlaced) this.open();
      else if (width) this.pan((element.clientWidth - width) / 2, 0);
      width = element.clientWidth;
      this.keep(this.kept);
    });
    resizing.observe(element);
    signal.addEventListener("abort", () => resizing.disconnect());
    element.addEventListener("wheel", (event) => this.svg && this.wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.svg && this.drag(event));
  }

  /** Takes the element's new SVG. Unless its layout is the last one's, it is shown whole, or from the node `start`. */
  adopt(isSameLayout, start) {
    this.svg = this.element.querySelector("svg");
    ({ width: this.width, height: this.height } = this.svg.viewBox.baseVal);
    this.start = start;
    if (isSameLayout && this.isPlaced) return this.place(this.x, this.y, this.scale);
    this.isPlaced = false;
    this.place(0, 0, NATURAL);
    if (this.element.clientWidth) this.open();
  }

  open() {
    this.isPlaced = true;
    if (this.fittingScale() >= LEGIBLE) return this.fit();
    this.fit(COMPACT);
    if (this.start) this.bringIntoView(this.start);
  }

  place(x, y, scale) {
    Object.assign(this, { x, y, scale });
    this.svg.style.cssText = `left:${x}px; top:${y}px; width:${this.width * scale}px; height:${this.height * scale}px`;
  }

  /** Some of the drawing always stays in view. */
  pan(right, down) {
    const within = (start, size, room) => Math.min(Math.max(start, 40 - size * this.scale), room - 40);
    const { clientWidth, clientHeight } = this.element;
    this.place(within(this.x + right, this.width, clientWidth), within(this.y + down, this.height, clientHeight), this.scale);
  }

  fittingScale() {
    const { clientWidth, clientHeight } = this.element;
    return Math.min(NATURAL, (clientWidth - 16) / this.width, (clientHeight - 16) / this.height);
  }

  /** Shows all of it, or its top if all would be smaller than `least`. */
  fit(least = 0) {
    const scale = Math.max(least, this.fittingScale());
    const { clientWidth, clientHeight } = this.element;
    this.place((clientWidth - this.width * scale) / 2, Math.max(8, (clientHeight - this.height * scale) / 2), scale);
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const scale = Math.min(4, Math.max(this.fittingScale() / 2, this.scale * factor));
    this.place(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
  }

  /** Keeps a node, or none, in view as the element's size changes. */
  keep(node) {
    this.kept = node;
    if (!node?.isConnected || !this.isPlaced) return;
    if (this.scale < COMPACT) this.zoom(COMPACT / this.scale);
    this.bringIntoView(node);
  }

  bringIntoView(node) {
    const [inner, outer] = [node, this.element].map((element) => element.getBoundingClientRect());
    const shift = (low, high) =>
      inner[low] < outer[low] || inner[high] > outer[high] ? (outer[low] + outer[high] - inner[low] - inner[high]) / 2 : 0;
    const down = inner.height > outer.height ? outer.top + 44 - inner.top : shift("top", "bottom");
    if (outer.width) this.pan(shift("left", "right"), down > 0 ? Math.min(down, Math.max(0, 44 - this.y)) : down);
  }

  /** The plain wheel belongs to the notebook until the view is clicked. A pinch arrives with Ctrl. */
  wheel(event) {
    const zooms = event.ctrlKey || event.metaKey;
    if (!zooms && !this.element.closest(".irnb").matches(":focus-within")) return;
    event.preventDefault();
    const { left, top } = this.element.getBoundingClientRect();
    const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120);
    if (zooms) this.zoom(factor, event.clientX - left, event.clientY - top);
    else this.pan(-event.deltaX, -event.deltaY);
  }

  /** Capturing the pointer only once it has moved lets a plain click reach its node. */
  drag(start) {
    if (start.button !== 0) return;
    let last = start;
    this.dragged = false;
    this.element.onpointermove = (event) => {
      if (!event.buttons) return (this.element.onpointermove = null);
      const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (!this.dragged && Math.hypot(right, down) < 4) return;
      this.dragged = true;
      this.element.setPointerCapture(event.pointerId);
      this.pan(right, down);
      last = event;
    };
  }
}
