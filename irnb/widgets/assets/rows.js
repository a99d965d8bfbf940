/** A scrolling element of rows, which rows.py describes. It fills a gap when that is clicked or comes near. */
class Rows {
  split = false;
  marks = [new Set(), new Set()];

  constructor(element, { ask, signal }) {
    Object.assign(this, { element, ask });
    this.nearing = new IntersectionObserver(
      (entries) => entries.forEach((entry) => entry.isIntersecting && this.fill(entry.target)),
      { root: element, rootMargin: "200px" },
    );
    signal.addEventListener("abort", () => this.nearing.disconnect());
    element.addEventListener("click", ({ target }) => target.matches(".ir-gap") && this.fill(target));
  }

  show(rows, marks = [[], []]) {
    this.requests = [];
    this.element.innerHTML = this.html(rows);
    this.element.scrollTop = 0;
    this.mark(marks);
    this.watch();
  }

  /** Side by side, the two versions of a line share a row. Otherwise new lines follow soon after those they replace. */
  html(rows) {
    const pieces = [];
    const added = [];
    const isPair = (row) => row?.length === 4 && row[0] && row[1];
    for (const [place, row] of rows.entries()) {
      const endsRun = row.length !== 4 || (isPair(rows[place - 1]) && (!isPair(row) || added.length >= 4));
      if (endsRun) pieces.push(...added.splice(0));
      const [old, now, code, newCode] = row.gap ? [] : row;
      if (row.gap) {
        const data = `data-request="${this.requests.push(row.request) - 1}"`;
        pieces.push(`<button class="ir-gap ir-${row.gap}" ${data}>⋯ ${row.label}</button>`);
      } else if (old === null && row.length === 3) pieces.push(rowHtml("", null, now, [now], code));
      else if (this.split) {
        const kinds = row.length === 4 ? ["removed", "added"] : ["same", "same"];
        const halves = rowHtml(kinds[0], old, null, [old], code) + rowHtml(kinds[1], null, now, [now], row.at(-1));
        pieces.push(`<div class="ir-pair">${halves}</div>`);
      } else if (row.length === 3) pieces.push(rowHtml("same", old, now, [old, now], code));
      else {
        if (old) pieces.push(rowHtml("removed", old, null, [old, null], code));
        if (now) added.push(rowHtml("added", null, now, [null, now], newCode));
      }
    }
    return [...pieces, ...added].join("");
  }

  /** Marks lines, given by their numbers on each side, and in them the value `name`. */
  mark(marks, name = null) {
    if (marks) Object.assign(this, { marks: marks.map((side) => new Set(side)), name });
    for (const element of this.element.querySelectorAll(".ir-marked, .ir-named")) {
      element.classList.remove("ir-marked", "ir-named");
    }
    if (!this.marks.some((side) => side.size)) return;
    for (const row of this.element.querySelectorAll(".ir-row")) {
      if (!this.marks[0].has(Number(row.dataset.old)) && !this.marks[1].has(Number(row.dataset.new))) continue;
      row.classList.add("ir-marked");
      for (const value of row.querySelectorAll(".ir-value")) {
        value.classList.toggle("ir-named", value.textContent === this.name);
      }
    }
  }

  /** scrollIntoView would move the notebook too. */
  scrollTo(selector) {
    const row = this.element.querySelector(selector);
    if (!row) return false;
    const top = row.getBoundingClientRect().top - this.element.getBoundingClientRect().top;
    if (top < 0 || top + row.offsetHeight > this.element.clientHeight) {
      this.element.scrollTop += top - this.element.clientHeight / 4;
    }
    return true;
  }

  watch() {
    this.nearing.disconnect();
    for (const gap of this.element.querySelectorAll(".ir-more")) this.nearing.observe(gap);
  }

  async fill(gap) {
    if (gap.ariaBusy) return;
    gap.ariaBusy = true;
    try {
      const rows = await this.ask("rows", this.requests[gap.dataset.request]);
      if (!gap.isConnected) return;
      const { element } = this;
      const [below, isEarlier] = [element.scrollHeight - element.scrollTop, gap.matches(".ir-earlier")];
      if (gap === document.activeElement) element.closest(".irnb").focus({ preventScroll: true });
      gap.outerHTML = this.html(rows);
      if (isEarlier) element.scrollTop = element.scrollHeight - below - element.clientHeight / 2;
      this.mark();
      this.watch();
    } catch (error) {
      gap.replaceChildren(errorElement(error));
    }
  }
}

function rowHtml(kind, old, now, numbers, code) {
  if (code === null) return `<div class="ir-row ir-absent"></div>`;
  const sign = kind && `<span class="ir-sign">${{ added: "+", removed: "−", same: " " }[kind]}</span>`;
  const gutter = numbers.map((number) => `<span class="ir-line">${number ?? ""} </span>`).join("");
  return `<div class="ir-row ir-${kind}" data-old="${old ?? ""}" data-new="${now ?? ""}">${gutter}${sign}${code}</div>`;
}
