// Marks in a drawing what is selected, what lies upstream and downstream of it, and what a search found.

const cardOf = (drawing, number) => drawing.querySelector(`.node[data-node="${number}"]`);

function unmark(drawing, ...classes) {
  for (const element of drawing.querySelectorAll(classes.map((name) => `.${name}`))) element.classList.remove(...classes);
}

/** `number` is that of a card, or null. */
function markReach(drawing, number) {
  unmark(drawing, "ir-selected", "ir-upstream", "ir-downstream");
  const cards = new Map([...drawing.querySelectorAll(".node")].map((card) => [card.dataset.node, card]));
  const selected = cards.get(String(number));
  drawing.classList.toggle("ir-narrowed", Boolean(selected) && !selected.matches(".scalar"));
  if (!selected) return;
  selected.classList.add("ir-selected");
  for (const [className, near, far] of [["ir-upstream", "to", "from"], ["ir-downstream", "from", "to"]]) {
    const edges = new Map([...cards.keys()].map((key) => [key, []]));
    for (const edge of drawing.querySelectorAll(".edge")) edges.get(edge.dataset[near]).push(edge);
    const reached = new Set([String(number)]);
    for (const key of reached) {
      for (const edge of edges.get(key)) {
        reached.add(edge.dataset[far]);
        for (const element of [edge, cards.get(edge.dataset[far])]) element.classList.add(className);
      }
    }
  }
}

function markFound(drawing, numbers) {
  unmark(drawing, "ir-found");
  for (const card of drawing.querySelectorAll(".node")) {
    if (numbers.has(Number(card.dataset.node))) card.classList.add("ir-found");
  }
}
