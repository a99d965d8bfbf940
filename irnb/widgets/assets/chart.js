// The usual dialects have the same colour in every chart.
const DIALECT_COLORS = {
  torch: "#e8743b", linalg: "#945ecf", arith: "#3b7dd8", tensor: "#19a979", flow: "#e0b400", stream: "#d9488b",
  hal: "#13a4b4", util: "#a0714f", func: "#8c959f", memref: "#7a9a2e", scf: "#d64545", vector: "#f09ac0",
  other: "var(--ir-edge)",
};


/** Ops by dialect along the trace, as stacked columns. The key has the numbers of the step on show or under the pointer. */
class Chart {
  columns = [];

  constructor(context, goTo) {
    Object.assign(this, { context, goTo, element: context.find(".ir-columns"), key: context.find(".ir-key") });
    this.element.onpointerleave = () => this.mark();
  }

  async load() {
    const { ask, find, get } = this.context;
    const { dialects, columns, functions } = await ask("chart", {}, { quiet: true });
    Object.assign(this, { dialects, columns });
    const most = Math.max(1, ...columns.map(({ counts }) => sum(counts)));
    this.element.replaceChildren(...columns.map((column) => {
      const total = sum(column.counts);
      const title = `${column.name}: ${total.toLocaleString("en")} ops`;
      const each = 100 / Math.sqrt(most * total || 1); // by the total's root, or loop code would dwarf all before it
      const parts = column.counts.map((count, n) => this.swatch(n, `height: ${count * each}%`));
      const [onclick, onpointerenter] = [() => this.goTo(column.index), () => this.explain(column)];
      return create("div", { title, onclick, onpointerenter }, ...parts);
    }));
    const names = new Set([...functions, get("function") ?? functions[0]]);
    offer(find("[data-trait=function]"), [...names].filter(Boolean).map((name) => [name, `@${name}`]), get("function"));
    this.mark();
  }

  swatch(number, style = "") {
    const color = DIALECT_COLORS[this.dialects[number]] ?? `hsl(${number * 137} 35% 62%)`;
    return create("i", { style: `background: ${color}; ${style}` });
  }

  mark() {
    const current = this.columns.findLastIndex(({ index }) => index <= this.context.get("index"));
    [...this.element.children].forEach((column, n) => (column.ariaCurrent = n === current));
    if (this.columns.length) this.explain(this.columns[Math.max(0, current)]);
  }

  explain({ counts }) {
    const items = counts.map((count, n) =>
      count && create("span", {}, this.swatch(n), `${this.dialects[n]} `, create("b", {}, count.toLocaleString("en"))));
    this.key.replaceChildren(...items.filter(Boolean));
  }
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
